#include "host/client_sockets.hpp"

#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <system_error>

#include "enclave/ecalls.hpp"
#include "enclave/wire.hpp"
#include "platform/backend.hpp"

namespace teems::host {
namespace {

constexpr size_t kBufferBytes = size_t{1} << 20U;

int checked(int result) {
  if (result < 0) throw std::system_error(errno, std::generic_category());
  return result;
}

const char* reason_for(teems_status status) {
  return platform::describe(static_cast<Status>(status));
}

}  // namespace

ClientSockets::ClientSockets(teems_enclave* enclave, const teems_plan& plan)
    : enclave_(enclave),
      frame_bytes_(plan.max_client_frame_bytes),
      mailbox_bytes_(kBatchOverhead + plan.mailbox_bytes),
      events_(std::clamp<size_t>(kBufferBytes / (2 * frame_bytes_), 1, kSlicesAtOnce)),
      buffer_(std::max({kBufferBytes, 2 * frame_bytes_, mailbox_bytes_})),
      epoll_(checked(epoll_create1(EPOLL_CLOEXEC))) {}

ClientSockets::~ClientSockets() { close(epoll_); }

void ClientSockets::add(uint32_t link, int socket) {
  links_.resize(std::max(links_.size(), size_t{link} + 1));
  links_[link].socket = socket;
}

void ClientSockets::watch(uint32_t link, ConstBytes held) {
  if (held.size() > buffer_.size()) throw std::invalid_argument("too much input is held");
  links_.at(link).held.assign(held.begin(), held.end());
  control(EPOLL_CTL_ADD, link);
  links_[link].watched = true;
}

void ClientSockets::remove(uint32_t link) {
  if (links_.at(link).watched) control(EPOLL_CTL_DEL, link);
  links_[link] = {};
}

// A link that holds a whole frame, which came too early, lets the rest wait in the kernel.
void ClientSockets::control(int operation, uint32_t link) {
  epoll_event event{wants_input(links_[link]) ? uint32_t{EPOLLIN} : 0, {.u32 = link}};
  checked(epoll_ctl(epoll_, operation, links_[link].socket, &event));
}

void ClientSockets::append(uint32_t link, size_t bytes) {
  slices_.push_back({used_bytes_, bytes, link, TEEMS_OK, 0});
  used_bytes_ += bytes;
}

Leftovers ClientSockets::read() {
  Leftovers leftovers;
  const int ready = epoll_wait(epoll_, events_.data(), static_cast<int>(events_.size()), 0);
  const auto events = std::span(events_).first(std::max(ready, 0));
  leftovers.more_input = events.size() == events_.size();
  for (const epoll_event& event : events) {
    const uint32_t number = event.data.u32;
    const Link& link = links_[number];
    if (!wants_input(link)) {
      leftovers.ended.emplace_back(number, "reset by the other end");
      continue;
    }
    uint8_t* rest = std::copy(link.held.begin(), link.held.end(), &buffer_[used_bytes_]);
    const size_t room = 2 * frame_bytes_ - link.held.size();
    const ssize_t got = recv(link.socket, rest, room, 0);
    if (got > 0) {
      append(number, link.held.size() + got);
      leftovers.more_input |= static_cast<size_t>(got) == room;
    } else if (got == 0) {
      leftovers.ended.emplace_back(number, "closed by the other end");
    } else if (errno != EAGAIN && errno != EINTR) {
      leftovers.ended.emplace_back(number, std::generic_category().message(errno));
    }
  }
  feed(leftovers);
  return leftovers;
}

Leftovers ClientSockets::offer_held() {
  Leftovers leftovers;
  for (uint32_t number = 0; number < links_.size(); number++) {
    const std::vector<uint8_t>& held = links_[number].held;
    if (held.empty()) continue;
    if (held.size() > buffer_.size() - used_bytes_) feed(leftovers);
    std::copy(held.begin(), held.end(), &buffer_[used_bytes_]);
    append(number, held.size());
  }
  feed(leftovers);
  return leftovers;
}

// Makes the call on all the slices, hands those that went well to `take`, and starts afresh.
template <class Call, class Take>
void ClientSockets::cross(Leftovers& leftovers, Call call, const Take& take) {
  if (!slices_.empty() && leftovers.status == TEEMS_OK) {
    leftovers.status = call(enclave_, slices_.data(), slices_.size(), buffer_.data(), used_bytes_);
  }
  for (const teems_slice& slice : slices_) {
    if (slice.status == TEEMS_OK) {
      take(slice);
    } else {
      leftovers.ended.emplace_back(slice.link, reason_for(slice.status));
    }
  }
  slices_.clear();
  used_bytes_ = 0;
}

void ClientSockets::feed(Leftovers& leftovers) {
  cross(leftovers, teems_enclave_feed_many, [this](const teems_slice& slice) {
    Link& link = links_[slice.link];
    const bool wanted_input = wants_input(link);
    const auto rest = ConstBytes(buffer_).subspan(slice.offset, slice.bytes).subspan(slice.moved);
    link.held = std::vector(rest.begin(), rest.end());  // An empty one keeps no memory.
    if (wants_input(link) != wanted_input) control(EPOLL_CTL_MOD, slice.link);
  });
}

Leftovers ClientSockets::send_mailboxes() {
  Leftovers leftovers;
  for (uint32_t number = 0; number < links_.size(); number++) {
    if (links_[number].socket < 0) continue;
    if (mailbox_bytes_ > buffer_.size() - used_bytes_) drain(leftovers);
    append(number, mailbox_bytes_);
  }
  drain(leftovers);
  return leftovers;
}

void ClientSockets::drain(Leftovers& leftovers) {
  cross(leftovers, teems_enclave_drain_many, [&](const teems_slice& slice) {
    const Link& link = links_[slice.link];
    ConstBytes rest = ConstBytes(buffer_).subspan(slice.offset, slice.moved);
    if (!link.queueing) {
      const ssize_t sent = send(link.socket, rest.data(), rest.size(), MSG_NOSIGNAL);
      rest = rest.subspan(std::max<ssize_t>(sent, 0));  // The owner meets any error again.
    }
    if (rest.empty()) return;
    leftovers.unsent.emplace_back(slice.link, std::vector(rest.begin(), rest.end()));
  });
}

}  // namespace teems::host
