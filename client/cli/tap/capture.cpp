#include "tap/capture.hpp"

#include <arpa/inet.h>
#include <fcntl.h>
#include <sys/stat.h>

#include <system_error>

#include "text.hpp"
#include "wire/fields.hpp"

namespace askbus::cli {
namespace {

constexpr std::string_view heading = "askbus-capture-1\n";
constexpr std::string_view any_version = "askbus-capture-";
constexpr std::uint64_t event_record = 0;
constexpr std::uint64_t remark_record = 1;

/// All but the last three, which may be nil or left out.
template <class AnEvent>
auto fields_of(AnEvent& event) {
  return std::tie(event.time_us, event.kind, event.from.env, event.from.path, event.to.env, event.to.path, event.type,
                  event.id, event.bytes, event.traceparent, event.reason);
}

constexpr std::size_t plain_fields = std::tuple_size_v<decltype(fields_of(std::declval<Event&>()))>;

}  // namespace

CaptureWriter::CaptureWriter(std::string path) : path_(std::move(path)) {
  constexpr mode_t owner_only = 0600;
  const int descriptor = open(path_.c_str(), O_WRONLY | O_CREAT | O_CLOEXEC, owner_only);
  check(descriptor >= 0);
  file_.reset(fdopen(descriptor, "w"));
  struct stat found{};
  check(file_ && fstat(descriptor, &found) == 0);
  if (!S_ISREG(found.st_mode)) return;
  if (found.st_size > 0) throw std::runtime_error(concat("will not record over ", quote(path_), "; name a new file"));
  check(fchmod(descriptor, owner_only) == 0);
}

void CaptureWriter::begin() { put(heading); }

void CaptureWriter::write(const Event& event) {
  detail::Buffer record;
  detail::Writer out(record);
  out.array(1 + plain_fields + 2 + (event.headers.empty() ? 0 : 1));
  out.natural(event_record);
  wire::write_fields(out, fields_of(event));
  event.latency_us ? out.natural(*event.latency_us) : out.nil();
  event.body ? out.binary(*event.body) : out.nil();
  if (!event.headers.empty()) out.put(event.headers);
  put_record(record.view());
}

void CaptureWriter::write(std::string_view remark) {
  detail::Buffer record;
  detail::Writer out(record);
  out.array(2);
  out.natural(remark_record);
  out.text(remark);
  put_record(record.view());
}

void CaptureWriter::flush() { check(std::fflush(file_.get()) == 0); }

void CaptureWriter::put(std::string_view bytes) {
  check(std::fwrite(bytes.data(), 1, bytes.size(), file_.get()) == bytes.size());
}

void CaptureWriter::put_record(std::string_view record) {
  const std::uint32_t size = htonl(static_cast<std::uint32_t>(record.size()));
  put({reinterpret_cast<const char*>(&size), sizeof size});
  put(record);
}

void CaptureWriter::check(bool succeeded) const {
  if (!succeeded) throw std::system_error(errno, std::generic_category(), concat("cannot record to ", quote(path_)));
}

CaptureReader::CaptureReader(std::string path) : path_(std::move(path)), file_(std::fopen(path_.c_str(), "rbe")) {
  if (!file_) throw std::system_error(errno, std::generic_category(), concat("cannot read ", quote(path_)));
  cut_short_ = !take(heading.size());
  if (heading.starts_with(bytes_)) return;
  std::string why = " is not a capture of `askbus tap --record`";
  if (bytes_.starts_with(any_version)) why = " is a capture in a later format; this askbus reads version 1";
  if (bytes_ == concat(any_version, "1\r")) why = " has had its line ends changed; copy it as a binary file";
  throw Error(ErrorCode::bad_message, quote(path_) + why);
}

bool CaptureReader::next() {
  for (std::uint32_t size = 0; take(sizeof size);) {
    std::memcpy(&size, bytes_.data(), sizeof size);
    cut_short_ = !take(ntohl(size));
    if (cut_short_) return false;
    ++records_;
    try {
      if (parse()) return true;
    } catch (const Error& why) {
      throw why.reworded(concat(quote(path_), " is damaged in record ", records_, ": ", why.what()), false);
    }
  }
  cut_short_ = cut_short_ || !bytes_.empty();
  return false;
}

// In steps, so that memory follows what the file has and not what it claims.
bool CaptureReader::take(std::size_t size) {
  bytes_.clear();
  while (bytes_.size() < size && std::feof(file_.get()) == 0) {
    const std::size_t had = bytes_.size();
    bytes_.resize(std::min(size, had + mib));
    bytes_.resize(had + std::fread(bytes_.data() + had, 1, bytes_.size() - had, file_.get()));
    if (std::ferror(file_.get()) != 0)
      throw std::system_error(errno, std::generic_category(), concat("cannot read ", quote(path_)));
  }
  return bytes_.size() == size;
}

// Returns false for a kind of record from a later release.
bool CaptureReader::parse() {
  detail::Reader in(bytes_);
  const std::size_t count = in.array();
  const std::uint64_t kind = in.natural();
  remark_ = kind == remark_record ? std::optional(in.bytes()) : std::nullopt;
  if (kind != event_record) return is_remark();
  wire::read_fields(in, plain_fields, fields_of(event_));
  event_.latency_us = in.skip_nil() ? std::nullopt : std::optional(in.natural());
  event_.body = in.skip_nil() ? std::nullopt : std::optional(in.bytes());
  event_.headers =
      count > 1 + plain_fields + 2 && detail::Reader(in).next().kind == detail::Item::Kind::map ? in.skip() : "";
  return true;
}

}  // namespace askbus::cli
