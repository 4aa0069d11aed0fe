// Untrusted: memory of its own mapping, in huge pages where the system has them.
#pragma once

#include <new>

#include "platform/native.hpp"

namespace teems::platform {

class Pages {
 public:
  explicit Pages(size_t size) : size_(size), data_(platform_.allocate(size + 1)) {
    if (data_ == nullptr) throw std::bad_alloc();
  }
  Pages(const Pages&) = delete;
  Pages& operator=(const Pages&) = delete;
  ~Pages() { platform_.release(data_, size_ + 1); }

  [[nodiscard]] Bytes bytes() const { return {data_, size_}; }

 private:
  NativePlatform platform_;
  size_t size_;  // One less than is mapped, since a mapping cannot be empty.
  uint8_t* data_;
};

}  // namespace teems::platform
