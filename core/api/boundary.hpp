// What each function of teems.h does on the way in and out.
#pragma once

#include <algorithm>
#include <cstring>
#include <stdexcept>
#include <string>

#include "api/teems.h"
#include "enclave/ecalls.hpp"
#include "platform/backend.hpp"

namespace teems::api {

// Both record why for teems_last_error, unless all went well. The second is for a catch block.
teems_status status_of(Status status) noexcept;
teems_status status_of_exception() noexcept;

// Runs a call that returns a Status, and lets no exception out.
template <class Call>
teems_status guarded(const Call& call) noexcept {
  try {
    return status_of(call());
  } catch (...) {
    return status_of_exception();
  }
}

struct NullArgument : std::logic_error {
  using std::logic_error::logic_error;
};

template <class T>
T& required(T* pointer, const char* name) {
  if (pointer == nullptr) throw NullArgument(std::string(name) + " must not be NULL");
  return *pointer;
}

template <class Byte>
std::span<Byte> buffer(Byte* data, size_t bytes, const char* name) {
  return {bytes == 0 ? data : &required(data, name), bytes};
}

// A struct's size in the first version of the ABI, which no caller's can be below.
template <class Struct>
inline constexpr size_t kFirstSize = 0;
template <>
inline constexpr size_t kFirstSize<teems_params> = 48;
template <>
inline constexpr size_t kFirstSize<teems_plan> = 88;
template <>
inline constexpr size_t kFirstSize<teems_backend> = 32;
template <>
inline constexpr size_t kFirstSize<teems_config> = 72;
template <>
inline constexpr size_t kFirstSize<teems_progress> = 56;
template <>
inline constexpr size_t kFirstSize<teems_entry> = 40;
template <>
inline constexpr size_t kFirstSize<teems_part> = 44;
template <>
inline constexpr size_t kFirstSize<teems_traffic> = 24;

// Far above any real struct, so that a size that was never set is caught before it is used.
inline constexpr size_t kLargestSize = 4096;

template <class Struct>
size_t checked_size(const Struct* given, const char* name) {
  static_assert(kFirstSize<Struct> != 0 && kFirstSize<Struct> <= sizeof(Struct));
  const size_t size = required(given, name).size;
  if (size < kFirstSize<Struct> || size > kLargestSize) {
    throw std::invalid_argument(std::string(name) + "->size is " + std::to_string(size) +
                                "; set it to the sizeof the struct");
  }
  return size;
}

// The fields that both sides know. Those that an older caller lacks are zero.
template <class Struct>
Struct known_fields(const Struct* given, const char* name) {
  Struct copy{};
  std::memcpy(&copy, given, std::min(checked_size(given, name), sizeof copy));
  return copy;
}

// The same for settings, where to ignore a newer caller's field would be to disobey it.
template <class Struct>
Struct read_settings(const Struct* given, const char* name) {
  const Struct copy = known_fields(given, name);
  const auto* bytes = reinterpret_cast<const uint8_t*>(given);
  for (size_t at = sizeof copy; at < copy.size; at++) {
    if (bytes[at] != 0) {
      throw std::invalid_argument(std::string(name) + " sets a field that needs a newer libteems");
    }
  }
  return copy;
}

// Writes no more than the caller has room for, and zeros where it expects more.
template <class Struct>
void write_struct(Struct value, Struct* out, const char* name) {
  value.size = static_cast<uint32_t>(checked_size(out, name));
  std::memset(out, 0, value.size);
  std::memcpy(out, &value, std::min<size_t>(value.size, sizeof value));
}

// Throws std::invalid_argument if they are outside their limits.
Params checked_params(const teems_params* given);
teems_params params_for_abi(const Params& params);

// A handle for a backend that the ABI does not offer, such as the audit's seeded one.
teems_enclave* handle_for(std::unique_ptr<platform::Backend> backend);
// The ECALLs so far, without those of helper threads.
uint64_t calls_into(const teems_enclave& enclave);

}  // namespace teems::api
