// The bits of a secret, with nothing to stop a branch on them. Of the trusted code only the
// primitives' own source files may include this, and `teems audit` fails if another does.
#pragma once

#include "oblivious/secret.hpp"

namespace teems {

inline auto SecretWord::raw() const { return value_; }

}  // namespace teems
