// The engines and channels, and the steps and rounds of an epoch, as plain tuples.
#include "bindings/bindings.hpp"

namespace teems::bindings {
namespace {

py::tuple as_tuple(const teems_entry& entry) {
  return py::make_tuple(entry.name, entry.number, py::bytes(entry.summary), entry.oblivious != 0,
                        entry.sha256);
}

py::tuple as_tuple(const teems_part& part) {
  return py::make_tuple(std::string(part.name), part.step, part.round);
}

py::tuple as_tuple(const teems_traffic& traffic) {
  return py::make_tuple(traffic.transfers, traffic.rows, traffic.sent_bytes);
}

template <class Item, class At>
py::list listed(const At& at) {
  py::list items;
  Item item{};
  item.size = sizeof item;
  for (uint32_t index = 0;; index++) {
    const teems_status status = at(index, &item);
    if (status == TEEMS_BAD_ARGUMENT) return items;
    check(status);
    items.append(as_tuple(item));
  }
}

template <auto kAt, class Item = teems_part>
py::list parts(py::handle encoded) {
  const teems_params params = api::params_for_abi(params_from(encoded));
  return listed<Item>([&](uint32_t i, Item* item) { return kAt(&params, i, item); });
}

}  // namespace

void bind_registry(py::module_& module) {
  module.def("engines", [] { return listed<teems_entry>(teems_engine_at); });
  module.def("channels", [] { return listed<teems_entry>(teems_channel_at); });
  module.def("load_engine", [](const std::string& path) {
    teems_entry engine{};
    engine.size = sizeof engine;
    check(teems_engine_load(path.c_str(), &engine));
    return as_tuple(engine);
  });
  module.def("steps", parts<teems_step_at>);
  module.def("rounds", parts<teems_round_at>);
  module.def("traffic", parts<teems_round_traffic, teems_traffic>);
}

}  // namespace teems::bindings
