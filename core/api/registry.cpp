// The engines and channels, and the schedule that they write.
#include "api/boundary.hpp"
#include "enclave/channel.hpp"
#include "platform/engine_loader.hpp"

namespace teems::api {
namespace {

Status write_engine(const Engine& engine, teems_entry* out) {
  write_struct<teems_entry>(
      {0, engine.number, engine.name, engine.summary, engine.sha256, engine.oblivious ? 1U : 0U},
      out, "engine");
  return Status::ok;
}

Status write_part(const std::string& name, size_t step, uint32_t round, teems_part* out) {
  teems_part part{0, static_cast<uint32_t>(step), round, {}};
  name.copy(part.name, sizeof part.name - 1);
  write_struct(part, out, "part");
  return Status::ok;
}

Schedule outline_for(const teems_params* params) {
  return outline_of(make_plan(checked_params(params)));
}

}  // namespace
}  // namespace teems::api

using namespace teems;       // NOLINT(google-build-using-namespace)
using namespace teems::api;  // NOLINT(google-build-using-namespace)

teems_status teems_engine_at(uint32_t index, teems_entry* engine) noexcept {
  return guarded([&] {
    return index < engines().size() ? write_engine(engines()[index], engine) : Status::bad_argument;
  });
}

teems_status teems_channel_at(uint32_t index, teems_entry* channel) noexcept {
  return guarded([&] {
    if (index >= channels().size()) return Status::bad_argument;
    const ChannelType& type = channels()[index];
    write_struct<teems_entry>({0, type.position, type.name, type.summary, "", 1}, channel,
                              "channel");
    return Status::ok;
  });
}

teems_status teems_engine_load(const char* path, teems_entry* engine) noexcept {
  return guarded(
      [&] { return write_engine(platform::load_engine(&required(path, "path")), engine); });
}

teems_status teems_step_at(const teems_params* params, uint32_t index, teems_part* step) noexcept {
  return guarded([&] {
    const Schedule outline = outline_for(params);
    std::vector<std::string> names = outline.steps();
    if (!outline.preparations().empty()) names.emplace_back("precompute");
    return index < names.size() ? write_part(names[index], index, 0, step) : Status::bad_argument;
  });
}

teems_status teems_round_at(const teems_params* params, uint32_t index,
                            teems_part* round) noexcept {
  return guarded([&] {
    const Schedule outline = outline_for(params);
    for (const Schedule::Action& action : outline.actions()) {
      if (action.number != 0 && index-- == 0) {
        return write_part(action.name, action.step, action.number, round);
      }
    }
    return Status::bad_argument;
  });
}
