#include "files/file_reader.hpp"

#include <thread>

#include "text.hpp"

namespace askbus::files {
namespace {

Duration since_epoch(const timespec& time) { return std::chrono::seconds(time.tv_sec) + Duration(time.tv_nsec); }

/// Opening a FIFO or a device can block or act, so it looks first, and then opens the very thing that it looked at.
Descriptor open_regular(const Place& place) {
  const Descriptor found = place.open(O_PATH);
  place.check_regular(place.status_of(found));
  return Place{.path = path_of(found), .name = place.name}.open(O_RDONLY);
}

/// Files are stamped by a coarse clock, so a write in the same tick as the last would not show.
void wait_out_tick(const timespec& stamp) {
  timespec now{};
  timespec tick{};
  ::clock_gettime(CLOCK_REALTIME_COARSE, &now);
  ::clock_getres(CLOCK_REALTIME_COARSE, &tick);
  if (since_epoch(now) <= since_epoch(stamp)) std::this_thread::sleep_for(since_epoch(tick));
}

}  // namespace

FileReader::FileReader(Place place)
    : place_(std::move(place)), file_(open_regular(place_)), opened_(place_.status_of(file_)) {
  wait_out_tick(opened_.st_ctim);
  ::posix_fadvise(file_.get(), 0, 0, POSIX_FADV_SEQUENTIAL);
}

Bytes FileReader::read(std::size_t length) {
  Bytes bytes(length);
  std::size_t filled = 0;
  for (ssize_t got = 1; got > 0 && filled < length; filled += static_cast<std::size_t>(got)) {
    got = place_.check("read", TEMP_FAILURE_RETRY(::read(file_.get(), &bytes[filled], length - filled)));
  }
  offset_ += filled;
  // Files such as those in /proc hold more than their size says.
  char beyond = 0;
  const bool longer = offset_ == size() && ::read(file_.get(), &beyond, 1) > 0;
  // Unlike the time of modification, the time of change cannot be set back.
  const bool touched = since_epoch(place_.status_of(file_).st_ctim) != since_epoch(opened_.st_ctim);
  if (filled < length || longer || touched) {
    throw Error(ErrorCode::handler_failed, concat(quote(place_.name), " changed while it was being read"));
  }
  hasher_.add(bytes);
  return bytes;
}

}  // namespace askbus::files
