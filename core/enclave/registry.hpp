// The engines and channels of this build. Each registers itself from its own file.
#pragma once

#include <memory>

#include "enclave/schedule.hpp"

// Defined before a source from outside this tree, which goes by its file's name and its hash.
#ifndef TEEMS_SOURCE_FILE
#define TEEMS_SOURCE_FILE
#endif

namespace teems {

// Where an engine wants its mail, and where it leaves it. engines/row.hpp describes a row.
struct MailBuffers {
  Rows outgoing;                 // At least plan.sent_rows. Those past the clients' are padding.
  std::span<SecretWord> routes;  // Gets a copy of each outgoing row's route.
  Rows slots;                    // At least plan.home_rows: row i is slot i's message, or padding.
};

// A way to move mail into its slots.
struct Engine {
  static constexpr uint32_t kUnnumbered = ~uint32_t{0};

  const char* name = "";
  const char* summary = "";
  MailBuffers (*schedule)(Schedule& epoch) = nullptr;
  bool oblivious = true;
  uint32_t number = kUnnumbered;  // In Params. Derived from the name or the hash, if not given.
  const char* sha256 = "";        // Of its source, if that is from outside this tree.
  bool admits_by_hash = false;    // Two rounds for the ID channel in place of seven, with padding.
};

struct SourceFile {
  const char* name = nullptr;
  const char* sha256 = nullptr;
};

// For the initialiser of a constant. False if there is no room. Calls must not overlap each other.
bool register_engine(Engine engine, SourceFile file = {TEEMS_SOURCE_FILE}) noexcept;
std::span<const Engine> engines();
// Null if there is none.
const Engine* find_engine(uint32_t number);

class ChannelState;
class Home;

// A kind of traffic, with its own fields in every bundle, mailbox and folded parcel.
struct ChannelType {
  const char* name;
  const char* summary;
  uint32_t position;  // Fields, sealed state and steps all come in this order.
  FieldBytes (*fields)(const Params& params);  // All zero if the parameters switch it off.
  std::unique_ptr<ChannelState> (*open)(Schedule& epoch, const Home& home, FieldBytes start);
};

bool register_channel(const ChannelType& channel) noexcept;
std::span<const ChannelType> channels();

}  // namespace teems
