#include "remote/ring/ring_memory.hpp"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>

namespace askbus::detail {
namespace {

/// Touching a page past the end of a file that has shrunk would kill this process.
constexpr int seals = F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL;

[[noreturn]] void fail(int error, const char* what) { throw std::system_error(error, std::generic_category(), what); }

}  // namespace

struct RingMemory::Layout {
  std::array<RingState, 2> states;
  alignas(4 * kib) std::array<std::array<char, ring_size>, 2> bytes;
};

net::Descriptor RingMemory::make_file() {
  net::Descriptor file(memfd_create("askbus-ring", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create");
  if (ftruncate(file.get(), sizeof(Layout)) != 0) fail(errno, "ftruncate");
  if (fcntl(file.get(), F_ADD_SEALS, seals) != 0) fail(errno, "F_ADD_SEALS");
  return file;
}

RingMemory::RingMemory(const net::Descriptor& file) {
  struct stat status{};
  const int has = fcntl(file.get(), F_GET_SEALS);
  if (has < 0 || (has & seals) != seals || fstat(file.get(), &status) != 0 || status.st_size != sizeof(Layout))
    fail(EINVAL, "the ring's file");
  void* const start = mmap(nullptr, sizeof(Layout), PROT_READ | PROT_WRITE, MAP_SHARED, file.get(), 0);
  if (start == MAP_FAILED) fail(errno, "mmap");
  madvise(start, sizeof(Layout), MADV_DONTFORK);  // A child may go on as another user.
  layout_ = static_cast<Layout*>(start);
}

RingMemory::~RingMemory() { munmap(layout_, sizeof(Layout)); }

Ring RingMemory::ring(bool of_maker) const {
  const std::size_t index = of_maker ? 0 : 1;
  return {.state = layout_->states.at(index), .bytes = layout_->bytes.at(index)};
}

}  // namespace askbus::detail
