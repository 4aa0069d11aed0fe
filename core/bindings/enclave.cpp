// The enclave of teems.h as a Python class, with statuses as exceptions.
#include <pybind11/native_enum.h>

#include <vector>

#include "bindings/bindings.hpp"
#include "platform/cpu.hpp"

namespace teems::bindings {
namespace {

class Handle {
 public:
  Handle(uint32_t threads, const std::string& runtime, py::handle image) {
    const View view(image);
    const teems_backend backend{sizeof backend, threads,
                                runtime.empty() ? nullptr : runtime.c_str(), view.data(),
                                view.size()};
    teems_enclave* created = nullptr;
    check(without_gil([&] { return teems_enclave_create(&backend, &created); }));
    enclave_.reset(created, teems_enclave_destroy);
  }

  static Handle with_insecure_seed(size_t threads, uint64_t seed) {
    return Handle(api::handle_for(platform::load_insecure_seeded(threads, seed)));
  }

  void open(py::handle params, uint32_t server, py::handle door_key, bool open_door,
            py::handle state) {
    const teems_params asked = api::params_for_abi(params_from(params));
    teems_config config{.size = sizeof config,
                        .server = server,
                        .params = &asked,
                        .door_key = {},
                        .simd = platform::name_of(platform::chosen_simd()),
                        .crypto = platform::name_of(platform::chosen_crypto()),
                        .open_door = open_door ? 1U : 0U};
    store(config.door_key, from_python<crypto::Key>(door_key));
    const View sealed(state);
    call(teems_enclave_open, &config, sealed.data(), sealed.size());
    plan_ = plan_for(asked);
  }

  py::tuple report(py::handle target) {
    const View info(target);
    std::array<uint8_t, TEEMS_REPORT_BYTES> out{};
    const ConstBytes both = written_to(out, teems_enclave_report, info.data(), info.size());
    return py::make_tuple(to_python(both.first(TEEMS_KEY_BYTES)),
                          to_python(both.subspan(TEEMS_KEY_BYTES)));
  }

  void pin(py::handle keys) {
    const View view(keys);
    call(teems_enclave_pin, view.data(), view.size());
  }

  void connect(uint32_t link) { call(teems_enclave_connect, link); }
  void disconnect(uint32_t link) { call(teems_enclave_disconnect, link); }

  size_t feed(uint32_t link, py::handle data) {
    const View view(data);
    size_t consumed = 0;
    call(teems_enclave_feed, link, view.data(), view.size(), &consumed);
    return consumed;
  }

  size_t drain(uint32_t link, py::handle out) {
    return written_to(View(out, PyBUF_WRITABLE).bytes(), teems_enclave_drain, link).size();
  }

  py::list feed_many(const py::iterable& inputs) {
    std::vector<teems_slice> slices;
    std::vector<uint8_t> joined;
    for (const py::handle input : inputs) {
      const auto [link, data] = input.cast<std::pair<uint32_t, py::object>>();
      const View view(data);
      slices.push_back({joined.size(), view.size(), link, TEEMS_OK, 0});
      joined.insert(joined.end(), view.data(), view.data() + view.size());
    }
    call(teems_enclave_feed_many, slices.data(), slices.size(), joined.data(), joined.size());
    py::list results;
    for (const teems_slice& slice : slices) {
      const auto status = static_cast<Status>(slice.status);
      results.append(
          py::make_tuple(slice.moved, status == Status::ok ? "" : platform::describe(status)));
    }
    return results;
  }

  void close_batch() { call(teems_enclave_close_batch); }

  Stage work() {
    call(teems_enclave_work);
    return static_cast<Stage>(progress(0).stage);
  }

  teems_progress progress(uint32_t link) {
    teems_progress progress{};
    progress.size = sizeof progress;
    call(teems_enclave_progress, link, &progress);
    return progress;
  }

  py::bytes seal_state() {
    std::vector<uint8_t> out(plan_.state_bytes);
    return to_python(written_to(out, teems_enclave_seal_state));
  }

  py::bytes fold(py::handle parcels) {
    const View view(parcels);
    std::vector<uint8_t> out(plan_.folded_bytes);
    return to_python(written_to(out, teems_enclave_fold, view.data(), view.size()));
  }

  py::tuple seal_parcels(uint32_t cursor, py::handle out) {
    const View view(out, PyBUF_WRITABLE);
    const size_t written = written_to(view.bytes(), teems_enclave_seal_parcels, &cursor).size();
    return py::make_tuple(written, cursor);
  }

  py::bytes seal_later_epoch() {
    std::array<uint8_t, TEEMS_LATER_EPOCH_BYTES> out{};
    return to_python(written_to(out, teems_enclave_seal_later_epoch));
  }

  py::tuple member(uint32_t client) {
    Member found{};
    call(teems_enclave_member, client, &found.evictions, found.key.data());
    return py::make_tuple(found.evictions, to_python(found.key));
  }

  void evict(uint32_t client, uint32_t evictions) { call(teems_enclave_evict, client, evictions); }

  py::tuple seal_posts(uint32_t cursor, py::handle out) {
    const View view(out, PyBUF_WRITABLE);
    const size_t written = written_to(view.bytes(), teems_enclave_seal_posts, &cursor).size();
    return py::make_tuple(written, cursor);
  }

  py::bytes seal_cells(uint32_t client) {
    std::vector<uint8_t> out(plan_.cells_bytes);
    return to_python(written_to(out, teems_enclave_seal_cells, client));
  }

  std::string restore_cells(uint32_t client, py::handle stored) {
    const View view(stored);
    const std::shared_ptr<teems_enclave> held = shared();
    const teems_status status = without_gil(
        [&] { return teems_enclave_restore_cells(held.get(), client, view.data(), view.size()); });
    if (status == TEEMS_BAD_PARCELS) return "damaged";
    if (status == TEEMS_BAD_STATE) return "incomplete";
    check(status);
    return "whole";
  }

  py::bytes tally() {
    std::vector<uint8_t> out(plan_.release_bytes);
    return to_python(written_to(out, teems_enclave_tally));
  }

  double hidden_cpu_seconds() {
    double seconds = 0;
    call(teems_enclave_hidden_cpu_seconds, &seconds);
    return seconds;
  }

  void close() { enclave_.reset(); }

  // Shared, so that closing on one thread cannot pull the enclave from under a call on another.
  [[nodiscard]] std::shared_ptr<teems_enclave> shared() const {
    if (!enclave_) throw EnclaveError("the enclave has been closed");
    return enclave_;
  }

 private:
  explicit Handle(teems_enclave* enclave) : enclave_(enclave, teems_enclave_destroy) {}

  template <class Function, class... Arguments>
  void call(Function function, Arguments... arguments) {
    const std::shared_ptr<teems_enclave> held = shared();
    check(without_gil([&] { return function(held.get(), arguments...); }));
  }

  // For the functions whose last arguments are a buffer and its count.
  template <class Function, class... Arguments>
  ConstBytes written_to(Bytes out, Function function, Arguments... arguments) {
    size_t written = 0;
    call(function, arguments..., out.data(), out.size(), &written);
    return out.first(written);
  }

  std::shared_ptr<teems_enclave> enclave_;
  teems_plan plan_{};
};

void bind_progress(py::module_& module) {
  py::native_enum<Stage>(module, "Stage", "enum.Enum")
      .value("unopened", Stage::unopened)
      .value("unpinned", Stage::unpinned)
      .value("linking", Stage::linking)
      .value("ingest", Stage::ingest)
      .value("closed", Stage::closed)
      .value("storing", Stage::storing)
      .value("release", Stage::release)
      .value("aborted", Stage::aborted)
      .value("hello", Stage::hello)
      .value("exchange", Stage::exchange)
      .value("commit", Stage::commit)
      .finalize();
  py::class_<teems_progress>(module, "Progress", py::is_final())
      .def_property_readonly(
          "stage",
          [](const teems_progress& progress) { return static_cast<Stage>(progress.stage); })
      .def_readonly("round", &teems_progress::round)
      .def_readonly("step", &teems_progress::step)
      .def_readonly("epoch", &teems_progress::epoch)
      .def_readonly("bundles", &teems_progress::bundles)
      .def_readonly("enrolled", &teems_progress::enrolled)
      .def_readonly("awaited", &teems_progress::awaited)
      .def_readonly("first_awaited", &teems_progress::first_awaited)
      .def_readonly("unsent", &teems_progress::unsent);
}

}  // namespace

std::shared_ptr<teems_enclave> enclave_in(py::handle object) {
  return object.cast<const Handle&>().shared();
}

void bind_enclave(py::module_& module) {
  bind_progress(module);
  py::class_<Handle>(module, "Enclave", py::is_final())
      .def(py::init<uint32_t, const std::string&, py::handle>(), py::arg("threads"),
           py::arg("runtime") = py::bytes(), py::arg("image") = py::bytes())
      .def_static("with_insecure_seed", &Handle::with_insecure_seed)
      .def("open", &Handle::open)
      .def("report", &Handle::report, py::arg("target") = py::bytes())
      .def("pin", &Handle::pin)
      .def("connect", &Handle::connect)
      .def("disconnect", &Handle::disconnect)
      .def("feed", &Handle::feed)
      .def("feed_many", &Handle::feed_many)
      .def("drain", &Handle::drain)
      .def("attached",
           [](Handle& handle, uint32_t link) {
             const teems_progress progress = handle.progress(link);
             return py::make_tuple(progress.link_first, progress.link_clients);
           })
      .def("close_batch", &Handle::close_batch)
      .def("work", &Handle::work)
      .def("progress", [](Handle& handle) { return handle.progress(0); })
      .def("seal_state", &Handle::seal_state)
      .def("seal_parcels", &Handle::seal_parcels)
      .def("seal_later_epoch", &Handle::seal_later_epoch)
      .def("member", &Handle::member)
      .def("evict", &Handle::evict)
      .def("seal_posts", &Handle::seal_posts)
      .def("seal_cells", &Handle::seal_cells)
      .def("restore_cells", &Handle::restore_cells)
      .def("tally", &Handle::tally)
      .def("fold", &Handle::fold)
      .def("hidden_cpu_seconds", &Handle::hidden_cpu_seconds)
      .def("ecalls", [](const Handle& handle) { return api::calls_into(*handle.shared()); })
      .def("close", &Handle::close);
}

}  // namespace teems::bindings
