#include "web/message_log.hpp"

#include "tap/hidden_headers.hpp"

namespace askbus::cli {
namespace {

MessageLog::Entry copy_of(const Event& event) {
  MessageLog::Entry entry{event, {}};
  Event& own = entry.event;
  std::string_view no_body;
  const std::array views{&own.kind, &own.from.env,    &own.from.path, &own.to.env, &own.to.path,
                         &own.type, &own.traceparent, &own.headers,   &own.reason, own.body ? &*own.body : &no_body};
  std::size_t size = 0;
  for (const std::string_view* view : views) size += view->size();
  entry.bytes.resize(size);
  char* next = entry.bytes.data();
  for (std::string_view* view : views) {
    *view = {next, view->copy(next, view->size())};
    next += view->size();
  }
  return entry;
}

std::size_t weight_of(const MessageLog::Entry& entry) { return sizeof entry + entry.bytes.size(); }

}  // namespace

void MessageLog::show(Event event) {
  if (!settings_.own_env.empty() && (event.from.env == settings_.own_env || event.to.env == settings_.own_env)) return;
  traces_.link(event);
  if (!settings_.bodies || event.bytes > largest_body) event.body.reset();
  const detail::Buffer hidden = settings_.headers ? detail::Buffer() : without_values(event.headers);
  if (!settings_.headers) event.headers = hidden.view();
  Entry entry = copy_of(event);

  const std::scoped_lock lock(mutex_);
  for (; is_full(); ++contents_.first) {
    bytes_ -= weight_of(contents_.entries.front());
    contents_.entries.pop_front();
  }
  bytes_ += weight_of(entry);
  contents_.entries.push_back(std::move(entry));
}

void MessageLog::note_gap() {
  const std::scoped_lock lock(mutex_);
  contents_.gaps.erase(contents_.gaps.begin(), contents_.gaps.lower_bound(contents_.first));
  contents_.gaps.insert(contents_.end());
}

void MessageLog::remark(std::string_view text) {
  constexpr std::size_t most_remarks = 16;
  note_gap();
  const std::scoped_lock lock(mutex_);
  contents_.remarks.emplace_back(contents_.end(), printable(text));
  if (contents_.remarks.size() > most_remarks) contents_.remarks.pop_front();
}

}  // namespace askbus::cli
