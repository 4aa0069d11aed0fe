// What clients send. Handshakes and bundles are collected from any number of links, for the threads
// to take together, and all ends as if each frame had been taken in its turn.
#pragma once

#include "enclave/server.hpp"

namespace teems {

class Intake {
 public:
  static constexpr size_t kHandshakesAtOnce = 64;

  explicit Intake(Server& server) : server_(server) {}

  // `in` is the host's. It and `status` must last until `finish`, which may yet change the latter.
  void feed(uint32_t link, ConstBytes in, size_t& consumed, Status& status);
  void finish();

 private:
  struct Frame {
    uint32_t link;
    uint32_t first_local;
    const uint8_t* data;
    size_t size;
  };
  struct Handshake {
    uint32_t link;
    const uint8_t* message;
    Status* status;
    crypto::Key seed;
  };

  Status add_bundles(uint32_t link, ConstBytes body);
  void add_handshake(uint32_t link, const uint8_t* message, Status& status);
  void open_bundles();
  void shake_hands();

  Server& server_;
  std::array<Frame, kSlicesAtOnce> frames_;
  std::array<Handshake, kHandshakesAtOnce> handshakes_;
  size_t frame_count_ = 0;
  size_t frame_bytes_ = 0;
  size_t handshake_count_ = 0;
};

}  // namespace teems
