#pragma once

#include "remote/outbound/stream_export.hpp"
#include "text.hpp"

namespace askbus::detail {

/// The streams that one peer has been offered in the present session. It has no lock of its own: its Peer guards it.
class ExportedStreams {
 public:
  using Exports = std::vector<std::shared_ptr<StreamExport>>;

  /// `way` has the id of the first. With no flow, each has its own.
  Exports add(StreamExport::Way way, const Streams& streams) {
    const bool has_own_flows = way.flow == last_of_all;
    Exports added;
    for (const std::shared_ptr<StreamHandle>& stream : streams) {
      if (has_own_flows) way.flow = flow_of_stream(way.id);
      added.push_back(exports_[way.id] = std::make_shared<StreamExport>(way, stream));
      ++way.id;
    }
    return added;
  }

  [[nodiscard]] std::shared_ptr<StreamExport> find(std::uint64_t id) const {
    const auto found = exports_.find(id);
    return found != exports_.end() ? found->second : nullptr;
  }

  std::shared_ptr<StreamExport> take(std::uint64_t id) {
    auto found = exports_.extract(id);
    return found ? std::move(found.mapped()) : nullptr;
  }

  Exports take_all() {
    Exports all;
    for (auto& [id, each] : std::exchange(exports_, {})) all.push_back(std::move(each));
    return all;
  }

  /// Why it can take no more, if so.
  [[nodiscard]] std::optional<Error> refusal(std::size_t more, std::string_view env) const {
    if (!peer_takes_them) return lacks_streams(env);
    if (exports_.size() + more <= wire::most_streams) return std::nullopt;
    return Error(ErrorCode::overloaded, concat("at most ", wire::most_streams, " streams may be open to one env"));
  }

  static Error lacks_streams(std::string_view env) {
    return {ErrorCode::bad_message,
            concat("it holds a Stream, and env ", quote(env), " is of a release without streams. Upgrade that env")};
  }

  /// Until the session has opened, it is taken to.
  bool peer_takes_them = true;

 private:
  std::map<std::uint64_t, std::shared_ptr<StreamExport>> exports_;
};

}  // namespace askbus::detail
