// The simulated clients.
#include "swarm/swarm.hpp"

#include "bindings/bindings.hpp"
#include "swarm/manual_clients.hpp"

namespace teems::bindings {
namespace {

using swarm::ClientGroup;
using swarm::DeliveryCounts;
using swarm::ManualClients;
using swarm::Swarm;
using swarm::Workload;

size_t feed(ClientGroup& group, py::handle data) {
  const View view(data);
  return without_gil([&] { return group.feed(view.bytes()); });
}

size_t drain(ClientGroup& group, py::handle out) {
  const View view(out, PyBUF_WRITABLE);
  return without_gil([&] { return group.drain(view.bytes()); });
}

std::unique_ptr<Swarm> make_swarm(py::handle params, py::handle keys, const py::dict& invitations,
                                  const Workload& workload) {
  std::map<uint32_t, crypto::Block> by_link;
  for (const auto& [link, invitation] : invitations) {
    by_link[link.cast<uint32_t>()] = from_python<crypto::Block>(invitation);
  }
  const Params checked = params_from(params);
  const View view(keys);
  return without_gil(
      [&] { return std::make_unique<Swarm>(checked, view.bytes(), by_link, workload); });
}

py::dict latency_of(const DeliveryCounts& counts) {
  py::dict buckets;
  for (const auto& [edge, count] : counts.latency) buckets[py::float_(edge)] = count;
  return buckets;
}

void bind_manual_clients(py::module_& module) {
  py::class_<ManualClients>(module, "ManualClients", py::is_final())
      .def(py::init([](py::handle params, py::handle keys, uint32_t home, py::handle invitation) {
        return std::make_unique<ManualClients>(params_from(params), View(keys).bytes(), home,
                                               from_python<crypto::Block>(invitation));
      }))
      .def("feed",
           [](ManualClients& clients, py::handle data) { return feed(clients.group(), data); })
      .def("drain",
           [](ManualClients& clients, py::handle out) { return drain(clients.group(), out); })
      .def("tag",
           [](ManualClients& clients, size_t offset) { return clients.group().tags().at(offset); })
      .def("write", [](ManualClients& clients, size_t offset, size_t at,
                       py::handle data) { clients.write(offset, at, View(data).bytes()); })
      .def("set_follows",
           [](ManualClients& clients, size_t offset, py::handle table) {
             clients.set_follows(offset, View(table).bytes());
           })
      .def("reconnect", [](ManualClients& clients) { clients.group().reconnect(false); })
      .def("begin_epoch", [](ManualClients& clients) { clients.group().begin_epoch(); })
      .def("set_absent", &ManualClients::set_absent)
      .def("mailboxes", [](ManualClients& clients) { return to_python(clients.mailboxes()); })
      .def("mailbox", [](ManualClients& clients, size_t offset) {
        return to_python(clients.mailbox(offset));
      });
}

}  // namespace

void bind_swarm(py::module_& module) {
  py::list patterns;
  for (const std::string_view pattern : swarm::kPatterns) patterns.append(pattern);
  module.attr("TRAFFIC") = py::tuple(patterns);
  const Workload usual;
  py::class_<Workload>(module, "Workload", py::is_final())
      .def(py::init<std::string, uint64_t, uint64_t, double, double, uint32_t, uint32_t>(),
           py::arg("traffic"), py::arg("seed"), py::arg("epochs"), py::arg("load") = usual.load,
           py::arg("online") = usual.online, py::arg("session_epochs") = usual.session_epochs,
           py::arg("link_clients") = usual.link_clients);
  module.def(
      "swarm_bytes",
      [](py::handle params, size_t homes, const Workload& workload) {
        return swarm::swarm_bytes(params_from(params), homes, workload);
      },
      py::arg("params"), py::arg("homes"), py::arg("workload"));

  py::class_<DeliveryCounts>(module, "DeliveryCounts", py::is_final())
      .def_readonly("sent", &DeliveryCounts::sent)
      .def_readonly("delivered", &DeliveryCounts::delivered)
      .def_readonly("dropped", &DeliveryCounts::dropped)
      .def_readonly("missing", &DeliveryCounts::missing)
      .def_readonly("wrong", &DeliveryCounts::wrong)
      .def_property_readonly("latency", latency_of);

  py::class_<Swarm>(module, "Swarm", py::is_final())
      .def(py::init(&make_swarm))
      .def_property_readonly("setup_epochs", &Swarm::setup_epochs)
      .def(
          "feed",
          [](Swarm& all, uint32_t link, py::handle data, double arrived_seconds) {
            const View view(data);
            return without_gil([&] { return all.feed(link, view.bytes(), arrived_seconds); });
          },
          py::arg("link"), py::arg("data"), py::arg("arrived_seconds") = 0.0)
      .def("drain",
           [](Swarm& all, uint32_t link, py::handle out) { return drain(all.group(link), out); })
      .def("joined", [](Swarm& all, uint32_t link) { return all.group(link).joined(); })
      .def("finished", [](Swarm& all, uint32_t link) { return all.group(link).finished(); })
      .def("is_online_next", &Swarm::is_online_next)
      .def("reconnect", [](Swarm& all, uint32_t link) { all.group(link).reconnect(); })
      .def("queued", &Swarm::queued, py::call_guard<py::gil_scoped_release>())
      .def("waiting", &Swarm::waiting, py::call_guard<py::gil_scoped_release>())
      .def("export_tags",
           [](Swarm& all, uint32_t home) { return to_python(all.export_tags(home)); })
      .def("import_tags", [](Swarm& all, uint32_t home,
                             py::handle tags) { all.import_tags(home, View(tags).bytes()); })
      .def("export_tokens",
           [](Swarm& all, uint32_t home) { return to_python(all.export_tokens(home)); })
      .def("import_tokens",
           [](Swarm& all, uint32_t home, py::handle tokens) {
             all.import_tokens(home, View(tokens).bytes());
           })
      .def("begin_epoch", &Swarm::begin_epoch, py::arg("seconds") = 0.0,
           py::call_guard<py::gil_scoped_release>())
      .def("check_release",
           [](Swarm& all, py::handle release) { all.check_release(View(release).bytes()); })
      .def("counts", &Swarm::counts);
  bind_manual_clients(module);
}

}  // namespace teems::bindings
