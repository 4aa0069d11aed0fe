// What an exact tally must release. It starts empty with each fleet, since no report is stored.
#pragma once

#include <map>

#include "fleet.hpp"

namespace teems::hostile {

class TallyModel {
 public:
  // After each epoch, whether it was completed or not. Returns how many reports were released.
  size_t check(Fleet& fleet, uint64_t epoch, const std::map<uint32_t, Buffer>& included);

 private:
  std::map<uint32_t, Buffer> reports_;  // By client.
};

}  // namespace teems::hostile
