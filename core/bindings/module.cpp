// pyteems._core. pyteems/_core.pyi documents it.
#ifdef __x86_64__
#include <cpuid.h>
#endif

#include "bindings/bindings.hpp"
#include "platform/cpu.hpp"
#include "swarm/client_group.hpp"

namespace teems::bindings {
namespace {

template <class Choices>
py::list names_of(const Choices& choices) {
  py::list names;
  for (const auto choice : choices) names.append(platform::name_of(choice));
  return names;
}

py::tuple cpuid([[maybe_unused]] unsigned leaf, [[maybe_unused]] unsigned subleaf) {
  std::array<unsigned, 4> words{};
#ifdef __x86_64__
  auto& [eax, ebx, ecx, edx] = words;
  __get_cpuid_count(leaf, subleaf, &eax, &ebx, &ecx, &edx);
#endif
  return py::make_tuple(words[0], words[1], words[2], words[3]);
}

void bind_machine(py::module_& module) {
  module.def("simd", [] { return platform::name_of(platform::chosen_simd()); });
  module.def("crypto", [] { return platform::name_of(platform::chosen_crypto()); });
  module.def("available_simd", [] { return names_of(platform::available_simd()); });
  module.def("available_crypto", [] { return names_of(platform::available_crypto()); });
  module.def("cpuid", cpuid);
}

void bind_plan(py::module_& module) {
  py::class_<teems_plan>(module, "Plan", py::is_final())
      .def_readonly("memory_bytes", &teems_plan::memory_bytes)
      .def_readonly("max_clients", &teems_plan::max_clients)
      .def_readonly("client_links", &teems_plan::client_links)
      .def_readonly("max_frame_bytes", &teems_plan::max_frame_bytes)
      .def_readonly("max_client_frame_bytes", &teems_plan::max_client_frame_bytes)
      .def_readonly("bundle_bytes", &teems_plan::bundle_bytes)
      .def_readonly("mailbox_bytes", &teems_plan::mailbox_bytes)
      .def_readonly("state_bytes", &teems_plan::state_bytes)
      .def_readonly("parcel_bytes", &teems_plan::parcel_bytes)
      .def_readonly("folded_bytes", &teems_plan::folded_bytes)
      .def_readonly("posts_bytes", &teems_plan::posts_bytes)
      .def_readonly("banks", &teems_plan::banks)
      .def_readonly("cells_bytes", &teems_plan::cells_bytes)
      .def_readonly("tally_threshold", &teems_plan::tally_threshold)
      .def(
          "mailbox_stream_bytes",
          [](const teems_plan& plan, uint32_t clients) {
            uint64_t bytes = 0;
            check(teems_mailbox_stream_bytes(&plan, clients, &bytes));
            return bytes;
          },
          py::arg("clients"));
  module.def("plan",
             [](py::handle params) { return plan_for(api::params_for_abi(params_from(params))); });
}

}  // namespace

void check(teems_status status) {
  if (status == TEEMS_OK) return;
  const char* message = teems_last_error();
  if (status == TEEMS_BAD_SETTING) throw std::invalid_argument(message);
  if (teems_loss_of(status) == TEEMS_LOST_ENCLAVE) throw AbortError(message);
  if (teems_loss_of(status) == TEEMS_LOST_LINK) throw swarm::LinkFault(message);
  throw EnclaveError(message);
}

teems_plan plan_for(const teems_params& params) {
  teems_plan plan{};
  plan.size = sizeof plan;
  check(teems_make_plan(&params, &plan));
  return plan;
}

}  // namespace teems::bindings

PYBIND11_MODULE(_core, module) {
  using namespace teems::bindings;  // NOLINT(google-build-using-namespace)
  const auto& refused = py::register_exception<EnclaveError>(module, "EnclaveError");
  py::register_exception<teems::swarm::LinkFault>(module, "LinkError", refused);
  py::register_exception<AbortError>(module, "AbortError", refused);
  bind_machine(module);
  bind_plan(module);
  bind_enclave(module);
  bind_client_sockets(module);
  bind_registry(module);
  bind_swarm(module);
  auto primitives = module.def_submodule("oblivious");
  bind_oblivious(primitives);
}
