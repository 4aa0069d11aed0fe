// Untrusted: the sockets of links that have one client each, read and written hundreds to an ECALL.
// Its owner accepts and closes them, and queues what a socket does not take.
#pragma once

#include <sys/epoll.h>

#include <string>
#include <vector>

#include "api/teems.h"
#include "crypto/crypto.hpp"

namespace teems::host {

// What a call leaves to the owner.
struct Leftovers {
  teems_status status = TEEMS_OK;  // The enclave's own.
  bool more_input = false;
  std::vector<std::pair<uint32_t, std::string>> ended;  // Links to remove and close, and why.
  std::vector<std::pair<uint32_t, std::vector<uint8_t>>> unsent;
};

// For one thread at a time. Throws std::system_error if the kernel refuses to watch a socket.
class ClientSockets {
 public:
  ClientSockets(teems_enclave* enclave, const teems_plan& plan);
  ClientSockets(const ClientSockets&) = delete;
  ClientSockets& operator=(const ClientSockets&) = delete;
  ~ClientSockets();

  // Readable when `read` has something to do.
  [[nodiscard]] int descriptor() const { return epoll_; }
  [[nodiscard]] size_t links_in_a_read() const { return events_.size(); }

  // Sends the link's mailboxes from now on. The socket must not block.
  void add(uint32_t link, int socket);
  // Reads its input too, after what the owner has read and the enclave has not taken.
  void watch(uint32_t link, ConstBytes held);
  // Before its socket is closed.
  void remove(uint32_t link);
  // While the owner has a queue for the link, its mailboxes go there.
  void set_queueing(uint32_t link, bool queueing) { links_.at(link).queueing = queueing; }

  Leftovers read();
  // Offers again what came too early.
  Leftovers offer_held();
  Leftovers send_mailboxes();

 private:
  struct Link {
    int socket = -1;
    bool watched = false;
    bool queueing = false;
    std::vector<uint8_t> held;
  };

  [[nodiscard]] bool wants_input(const Link& link) const { return link.held.size() < frame_bytes_; }
  void control(int operation, uint32_t link);
  void append(uint32_t link, size_t bytes);
  template <class Call, class Take>
  void cross(Leftovers& leftovers, Call call, const Take& take);
  void feed(Leftovers& leftovers);
  void drain(Leftovers& leftovers);

  teems_enclave* enclave_;
  size_t frame_bytes_;
  size_t mailbox_bytes_;     // With its frame's header.
  std::vector<Link> links_;  // By number.
  std::vector<epoll_event> events_;
  std::vector<teems_slice> slices_;
  std::vector<uint8_t> buffer_;
  size_t used_bytes_ = 0;
  int epoll_;
};

}  // namespace teems::host
