// How messages travel inside an env, whatever their C++ type.
#pragma once

#include <askbus/detail/block_pool.hpp>
#include <askbus/detail/intrusive_queue.hpp>

#include <cstdint>
#include <memory>
#include <string>
#include <string_view>
#include <typeinfo>
#include <vector>

namespace askbus::detail {

class ReplyChannel;
class Encoder;
class Mail;
class Recipient;
class Interception;
class PoolSlot;
class StreamHandle;
struct Headers;
struct Origin;

/// The streams of an encoded body, which has only their indexes.
using Streams = std::vector<std::shared_ptr<StreamHandle>>;
/// The msgpack extension whose one byte is such an index.
inline constexpr std::uint8_t stream_extension = 1;

/// What compiled code needs to know of a message's or a reply's type.
struct Type {
  std::string_view name;
  void (*encode)(Encoder&, const void* object) = nullptr;  ///< Null for a type that never leaves its env.
  std::unique_ptr<Mail> (*box)(void* object) = nullptr;    ///< Moves the object.
  std::size_t size = 0;
  std::size_t (*heap_size)(const void* object) = nullptr;  ///< An estimate. Null for a type of fixed size.
  /// Only for a Stream: has it keep `origin` until it ends.
  void (*keep_until_end)(void* object, std::shared_ptr<const Origin> origin) = nullptr;
  const std::type_info* local_id = nullptr;  ///< Only for a type that never leaves its env.
};

/// Whether both describe one type that never leaves its env. A shared library may have a description of its own.
bool is_same_local_type(const Type& one, const Type& other);

/// Whether an object of the type `actual`, which may be null, can be used as a `wanted` without being encoded.
inline bool describes(const Type* actual, const Type& wanted) {
  return actual == &wanted || (actual != nullptr && is_same_local_type(*actual, wanted));
}

/// A view of one message or reply: an object, which its taker may move from, or else an encoded body.
struct Payload {
  std::string_view name = {};
  const Type* type = nullptr;
  void* object = nullptr;
  std::string_view body = {};
  const Streams* streams = nullptr;  ///< Those of the body, if it has any.
};

/// About how much memory the message takes.
inline std::size_t size_of(const Payload& message) {
  const Type* const type = message.type;
  if (type == nullptr) return message.body.size();
  return type->size + (type->heap_size != nullptr ? type->heap_size(message.object) : 0);
}

/// What is known of some messages, beyond their sender.
struct Origin {
  std::string principal;
  std::string topic = {};

  // These last until the message's handler, Responder and stream have all ended; the second also until its callbacks
  // have.
  std::shared_ptr<PoolSlot> slot = {};
  std::shared_ptr<Interception> interception = {};
  std::shared_ptr<void> receipt = {};  ///< That of a send to an entity.

  unsigned callbacks = 0;  ///< For a callback: how many lie between it and the handler, with itself.
};

/// What goes with a message into its handler. A copy stands for the message after the handler has returned.
struct MessageContext {
  std::shared_ptr<Recipient> sender = {};       ///< Null also if `reply_to` has it.
  std::shared_ptr<ReplyChannel> reply_to = {};  ///< Has the deadline and the cancellation. Null for a send.
  std::shared_ptr<const Headers> headers = {};
  std::shared_ptr<const Origin> origin = {};

  /// The endpoint that sent or asked, if any.
  [[nodiscard]] std::shared_ptr<Recipient> from() const;
};

/// An entry in an inbox: one message, or a run of them that came in one frame from one sender.
class Mail : public QueueNode<Mail>, public Pooled {
 public:
  // Not inline, or every message type would compile a copy of each.
  Mail();
  virtual ~Mail();
  Mail(const Mail&) = delete;
  Mail& operator=(const Mail&) = delete;

  /// The message whose turn it is.
  virtual Payload front() = 0;

  /// Moves on to the next message, and to its reply channel. Called only while `count` is more than 1.
  virtual void pop() {}

  /// Whether this env has made it, to tell its endpoint something.
  [[nodiscard]] virtual bool is_notice() const { return false; }

  /// No handler takes its type. Returns true if it has dealt with that itself, and is no dead letter.
  virtual bool excuse_unhandled(const Recipient& /*target*/) { return false; }

  /// What this entry adds to its inbox's load. pop() lowers both.
  std::uint32_t count = 1;
  std::uint32_t bytes = 0;

  MessageContext context;

  /// Its bytes slow senders, and never get mail refused: it is in memory already, and its sender may be unable to wait.
  bool local = false;

  // When it was posted, if it is a sample. With a rank of 1 it stands for itself, and with each more for twice as many.
  std::uint8_t stamp_rank = 0;
  std::uint64_t stamp : 48 = 0;
};

}  // namespace askbus::detail
