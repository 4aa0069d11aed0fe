// What the clients and the host do for one channel beside the mail, in a fleet's life.
#pragma once

#include "audit/fleet.hpp"
#include "enclave/mail_layout.hpp"

namespace teems::audit {

// A trace compares two patterns, so all must allocate alike and make the same ECALLs.
class Script {
 public:
  Script() = default;
  Script(const Script&) = delete;
  Script& operator=(const Script&) = delete;
  virtual ~Script() = default;

  // These two get zeros, and are not called for idle traffic. `bundle` is the whole of one.
  virtual void write_table(uint32_t /*client*/, Bytes /*table*/) {}
  virtual void write_bundle(uint64_t epoch, uint32_t client, uint8_t* bundle) = 0;

  // For each server: in the stages `storing` and `release`, and when it has opened.
  virtual void store(Fleet& /*fleet*/, uint32_t /*server*/) {}
  virtual void release(Fleet& /*fleet*/, uint32_t /*server*/) {}
  virtual void restore(Fleet& /*fleet*/, uint32_t /*server*/) {}
};

// Null if the fleet has none.
std::unique_ptr<Script> board_script(const Plan& plan, Secrets& secrets, std::string_view pattern);
std::unique_ptr<Script> tally_script(const Plan& plan, Secrets& secrets, std::string_view pattern);

// Where a channel's fields begin.
inline FieldBytes start_of(std::string_view name, const Params& params) {
  FieldBytes start = kFirstFields;
  for (const ChannelType& channel : channels()) {
    if (name == channel.name) break;
    start += channel.fields(params);
  }
  return start;
}

}  // namespace teems::audit
