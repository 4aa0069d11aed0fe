#include "bench/bare_sockets.hpp"

#include <sys/epoll.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <system_error>
#include <vector>

#include "platform/helper_threads.hpp"

namespace teems::bench {
namespace {

size_t checked(ssize_t result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

class BareLoop {
 public:
  BareLoop(std::span<const int> sockets, size_t most_bytes)
      : sockets_(sockets), buffer_(most_bytes), epoll_(epoll_create1(EPOLL_CLOEXEC)) {
    checked(epoll_);
  }
  BareLoop(const BareLoop&) = delete;
  BareLoop& operator=(const BareLoop&) = delete;
  ~BareLoop() { close(epoll_); }

  void watch() const {
    for (const int socket : sockets_) {
      epoll_event event{EPOLLIN, {.fd = socket}};
      checked(epoll_ctl(epoll_, EPOLL_CTL_ADD, socket, &event));
    }
  }

  void read_all(size_t bytes) {
    std::array<epoll_event, 512> events;
    for (size_t left = bytes * sockets_.size(); left > 0;) {
      const int ready = epoll_wait(epoll_, events.data(), events.size(), -1);
      if (ready < 0 && errno == EINTR) continue;
      for (const epoll_event& event : std::span(events).first(checked(ready))) {
        const size_t got = checked(recv(event.data.fd, buffer_.data(), bytes, 0));
        if (got == 0) throw std::runtime_error("a socket was closed by the other end");
        left -= got;
      }
    }
  }

  void write_all(size_t bytes) const {
    for (const int socket : sockets_) checked(send(socket, buffer_.data(), bytes, MSG_NOSIGNAL));
  }

 private:
  std::span<const int> sockets_;
  std::vector<char> buffer_;
  int epoll_;
};

}  // namespace

double time_bare_sockets(std::span<const int> sockets, size_t in_bytes, size_t out_bytes,
                         bool sends_first) {
  BareLoop loop(sockets, std::max(in_bytes, out_bytes));
  loop.watch();
  const auto exchange = [&] {
    if (sends_first) loop.write_all(out_bytes);
    loop.read_all(in_bytes);
    if (!sends_first) loop.write_all(out_bytes);
  };
  exchange();
  const double started = platform::thread_cpu_seconds();
  exchange();
  return platform::thread_cpu_seconds() - started;
}

}  // namespace teems::bench
