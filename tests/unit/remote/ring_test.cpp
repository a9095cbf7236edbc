#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>
#include <sys/socket.h>

#include "names.hpp"
#include "remote/ring/local_socket.hpp"
#include "remote/ring/ring_link.hpp"

namespace askbus::detail::ring_test {
namespace {

TEST(ARingsFile, CannotBeShrunkOrGrown) {
  const net::Descriptor file = RingMemory::make_file();
  EXPECT_NE(ftruncate(file.get(), 0), 0);
  EXPECT_NE(ftruncate(file.get(), 8 * mib), 0);
  EXPECT_LE(lseek(file.get(), 0, SEEK_END), 2 * mib);
}

TEST(ARingsFile, IsRefusedIfItCouldShrinkOrIsTooShort) {
  const off_t size = lseek(RingMemory::make_file().get(), 0, SEEK_END);
  const net::Descriptor unsealed(memfd_create("test", MFD_CLOEXEC | MFD_ALLOW_SEALING), "memfd_create");
  ASSERT_EQ(ftruncate(unsealed.get(), size), 0);
  EXPECT_THROW(const RingMemory memory(unsealed), std::system_error);

  ASSERT_EQ(ftruncate(unsealed.get(), size / 2), 0);
  ASSERT_EQ(fcntl(unsealed.get(), F_ADD_SEALS, F_SEAL_SHRINK | F_SEAL_GROW | F_SEAL_SEAL), 0);
  EXPECT_THROW(const RingMemory memory(unsealed), std::system_error);
}

class TwoEnds : public testing::Test {
 protected:
  const std::uint64_t number = new_incarnation();
  const net::Descriptor listener = listen_locally(number);
  net::Descriptor near = connect_locally(number);
  net::Descriptor far = accept_locally(listener).value();
  const net::Descriptor file = RingMemory::make_file();
};

TEST_F(TwoEnds, HandARingOverOnlyWithTheSecret) {
  EXPECT_FALSE(receive_file(far, 7));
  send_file(near, 7, file);
  EXPECT_TRUE(receive_file(far, 7));
  send_file(near, 8, file);
  EXPECT_THROW(receive_file(far, 7), std::system_error);
}

TEST_F(TwoEnds, KeepTheOrderOfFramesThatFindTheRingFull) {
  RingLink writer(std::move(near), file, true);
  RingLink reader(std::move(far), file, false);
  const std::string filler(100'001, '.');
  constexpr int count = 40;
  for (int sent = 0; sent < count; ++sent) ASSERT_TRUE(writer.send(std::to_string(sent), filler));

  std::vector<char> buffer(RingLink::largest_frame);
  for (int read = 0; read < count; ++read) {
    writer.flush();
    ASSERT_TRUE(reader.has_more());
    ASSERT_TRUE(reader.read(buffer) == std::to_string(read) + filler) << read;
    reader.end_reading();
  }
  EXPECT_FALSE(reader.has_more());
}

TEST_F(TwoEnds, RingTheBellOnceAndOnlyForASleeper) {
  RingLink writer(std::move(near), file, true);
  RingLink reader(std::move(far), file, false);
  std::array<char, 8> bells{};
  writer.send("a", "");
  EXPECT_EQ(recv(reader.descriptor(), bells.data(), bells.size(), 0), -1);
  reader.sleep();
  writer.send("b", "");
  writer.send("c", "");
  EXPECT_EQ(recv(reader.descriptor(), bells.data(), bells.size(), 0), 1);
}

}  // namespace
}  // namespace askbus::detail::ring_test
