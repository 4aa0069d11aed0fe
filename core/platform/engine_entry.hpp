// Included once in each library of an engine, and nowhere else. See engine_loader.hpp.
#pragma once

#include "platform/engine_loader.hpp"

namespace teems {
namespace {

platform::Mark loaders_mark_secret = [](const void*, size_t) {};
platform::Mark loaders_mark_public = loaders_mark_secret;

}  // namespace

void mark_secret(const void* data, size_t size) { loaders_mark_secret(data, size); }
void mark_public(const void* data, size_t size) { loaders_mark_public(data, size); }

extern "C" [[gnu::visibility("default")]] size_t teems_engine_entry(platform::Mark secret,
                                                                    platform::Mark revealed,
                                                                    const Engine** first) {
  loaders_mark_secret = secret;
  loaders_mark_public = revealed;
  *first = engines().data();
  return engines().size();
}

}  // namespace teems
