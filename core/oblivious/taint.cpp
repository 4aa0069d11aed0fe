// In a file of their own, so that the audit can replace them without recompiling their callers.
#include "oblivious/secret.hpp"

namespace teems {

void mark_secret(const void* /*data*/, size_t /*size*/) {}
void mark_public(const void* /*data*/, size_t /*size*/) {}

}  // namespace teems
