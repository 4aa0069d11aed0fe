// host/client_sockets.hpp as a Python class, and the bare loop that it is measured against.
#include "host/client_sockets.hpp"

#include <system_error>

#include "bench/bare_sockets.hpp"
#include "bindings/bindings.hpp"

namespace teems::bindings {
namespace {

struct Sockets {
  Sockets(py::handle object, const teems_plan& plan)
      : enclave(enclave_in(object)), sockets(enclave.lock().get(), plan) {}

  template <host::Leftovers (host::ClientSockets::*kCall)()>
  py::tuple run() {
    const std::shared_ptr<teems_enclave> held = enclave.lock();
    if (!held) throw EnclaveError("the enclave has been closed");
    const host::Leftovers leftovers = without_gil([&] { return (sockets.*kCall)(); });
    check(leftovers.status);
    py::list ended;
    py::list unsent;
    for (const auto& [link, why] : leftovers.ended) ended.append(py::make_tuple(link, why));
    for (const auto& [link, rest] : leftovers.unsent) {
      unsent.append(py::make_tuple(link, to_python(rest)));
    }
    return py::make_tuple(ended, unsent, leftovers.more_input);
  }

  std::weak_ptr<teems_enclave> enclave;  // Closing it frees its memory at once.
  host::ClientSockets sockets;
};

}  // namespace

void bind_client_sockets(py::module_& module) {
  using host::ClientSockets;
  py::class_<Sockets>(module, "ClientSockets", py::is_final())
      .def(py::init<py::handle, const teems_plan&>(), py::arg("enclave"), py::arg("plan"))
      .def("fileno", [](Sockets& self) { return self.sockets.descriptor(); })
      .def("links_in_a_read", [](Sockets& self) { return self.sockets.links_in_a_read(); })
      .def("add", [](Sockets& self, uint32_t link, int socket) { self.sockets.add(link, socket); })
      .def("watch",
           [](Sockets& self, uint32_t link, py::handle held) {
             try {
               self.sockets.watch(link, View(held).bytes());
             } catch (const std::system_error& error) {
               errno = error.code().value();
               PyErr_SetFromErrno(PyExc_OSError);
               throw py::error_already_set();
             }
           })
      .def("remove", [](Sockets& self, uint32_t link) { self.sockets.remove(link); })
      .def("set_queueing", [](Sockets& self, uint32_t link,
                              bool queueing) { self.sockets.set_queueing(link, queueing); })
      .def("read", &Sockets::run<&ClientSockets::read>)
      .def("offer_held", &Sockets::run<&ClientSockets::offer_held>)
      .def("send_mailboxes", &Sockets::run<&ClientSockets::send_mailboxes>);
  module.def("time_bare_sockets", [](const py::iterable& descriptors, size_t in_bytes,
                                     size_t out_bytes, bool sends_first) {
    std::vector<int> sockets;
    for (const py::handle each : descriptors) sockets.push_back(each.cast<int>());
    return without_gil(
        [&] { return bench::time_bare_sockets(sockets, in_bytes, out_bytes, sends_first); });
  });
}

}  // namespace teems::bindings
