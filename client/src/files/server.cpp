#include "files/server.hpp"

#include "files/file_uri.hpp"
#include "files/transfer.hpp"
#include "text.hpp"

namespace askbus::files {
namespace {

/// A request, as the server's child gets it.
template <class Request>
struct Assignment {
  std::shared_ptr<const Catalog> catalog;
  Request request;
  RpcEndpointRef client;
  Responder<typename Request::Reply> responder;
};

/// Serves one Fetch.
class FetchHandler : public Source {
 public:
  explicit FetchHandler(Assignment<Fetch> assignment) : assignment_(std::move(assignment)) {}

  void on_start() {
    try {
      const Place place = assignment_.catalog->find_source(percent_decode(assignment_.request.path));
      const std::uint64_t size = open(place, env_of(assignment_.client));
      // Before the watch, which would open a new session with a client that has gone.
      if (assignment_.responder.cancelled()) return end();
      if (assignment_.client) watch(assignment_.client);
      assignment_.responder.reply({.source = self(), .size = size, .max_chunk = max_chunk()});
    } catch (...) {
      assignment_.responder.fail(current_error());
      end();
    }
  }

  void on_terminated(const Terminated& /*client*/) { end(); }

 private:
  void stream_ended() override { end(); }

  Assignment<Fetch> assignment_;
};

/// Serves one Upload. It needs no watch: when the client goes, its stream fails.
class UploadHandler : public Transfer {
 public:
  explicit UploadHandler(Assignment<Upload> assignment) : assignment_(std::move(assignment)) {}

  Task<> on_start() {
    try {
      co_await store();
      assignment_.responder.reply();
    } catch (...) {
      assignment_.responder.fail(current_error());
    }
    end();
  }

 private:
  Task<> store() {
    const Upload& upload = assignment_.request;
    if (!assignment_.client)
      throw Error(ErrorCode::invalid_argument, "an upload must come from the endpoint that has the file");
    const Catalog::Destination destination = assignment_.catalog->find_destination(percent_decode(upload.path));
    if (upload.overwrite && !destination.quota.policy().allow_overwrite) {
      throw Error(ErrorCode::denied, "the directory's owner lets no file be replaced (allow_overwrite)");
    }
    FileWriter writer(destination.place, upload.overwrite);
    Quota::Share share(destination.quota, upload.size);
    const Offer offer{.source = assignment_.client, .size = upload.size, .max_chunk = upload.max_chunk};
    co_await pull(offer, writer);
    check_still_wanted();
    share.store([&writer] { writer.publish(); });
  }

  void moved(std::uint64_t /*done*/, std::uint64_t /*total*/) override { check_still_wanted(); }

  void check_still_wanted() const {
    if (assignment_.responder.cancelled()) throw Error(ErrorCode::cancelled, "the upload was withdrawn");
  }

  Assignment<Upload> assignment_;
};

}  // namespace

template <class Child, class Request>
void Server::hand_over(Request request, const Responder<typename Request::Reply>& responder) {
  if (const std::size_t limit = catalog_->max_transfers; children().size() >= limit) {
    return responder.fail(Error(ErrorCode::overloaded,
                                concat("the server is at its limit of ", limit, " transfers (set_max_transfers)")));
  }
  spawn<Child>(Transfer::options(++started_), Assignment<Request>{catalog_, std::move(request), sender(), responder});
}

void Server::receive_and_reply(Fetch fetch, const Responder<Offer>& responder) {
  hand_over<FetchHandler>(std::move(fetch), responder);
}

void Server::receive_and_reply(Upload upload, const Responder<void>& responder) {
  hand_over<UploadHandler>(std::move(upload), responder);
}

}  // namespace askbus::files
