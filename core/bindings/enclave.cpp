// The ECALLs as a Python class, with statuses as exceptions.
#include <pybind11/native_enum.h>

#include <vector>

#include "bindings/bindings.hpp"
#include "platform/backend.hpp"
#include "platform/cpu.hpp"
#include "swarm/client_group.hpp"

namespace teems::bindings {
namespace {

constexpr size_t kReportBytes = 1024;

void check(Status status) {
  if (status == Status::ok) return;
  const char* message = platform::describe(status);
  if (status >= Status::bad_peer_frame) throw AbortError(message);
  if (status >= Status::bad_frame) throw swarm::LinkFault(message);
  throw EnclaveError(message);
}

// An enclave that SGX has lost is as finished as one that aborted.
template <class Call>
auto through_backend(const Call& call) {
  try {
    return without_gil(call);
  } catch (const platform::SgxFault& fault) {
    throw AbortError(fault.what());
  }
}

class Handle {
 public:
  Handle(size_t threads, const std::string& runtime, py::handle image) {
    const View view(image);
    backend_ = through_backend([&] {
      return runtime.empty() ? platform::load_native(threads)
                             : platform::load_sgx(runtime.c_str(), view.bytes(), threads);
    });
  }

  static Handle with_insecure_seed(size_t threads, uint64_t seed) {
    return Handle(platform::load_insecure_seeded(threads, seed));
  }

  void open(py::handle params, uint32_t server, py::handle door_key, bool open_door,
            py::handle state) {
    const Config config{params_from(params),
                        server,
                        static_cast<uint32_t>(platform::chosen_simd()),
                        static_cast<uint32_t>(platform::chosen_crypto()),
                        platform::cpu_features(),
                        open_door ? 1U : 0U,
                        from_python<crypto::Key>(door_key)};
    const View sealed(state);
    call([&](Ecalls& ecalls) { return ecalls.open(config, sealed.bytes()); });
    plan_ = make_plan(config.params);
  }

  py::tuple report(py::handle target) {
    const View info(target);
    std::array<uint8_t, kReportBytes> out{};
    size_t written = 0;
    call([&](Ecalls& ecalls) { return ecalls.report(info.bytes(), out, written); });
    const ConstBytes both{out.data(), written};
    return py::make_tuple(to_python(both.first(sizeof(crypto::Key))),
                          to_python(both.subspan(sizeof(crypto::Key))));
  }

  void pin(py::handle keys) {
    const View view(keys);
    call([&](Ecalls& ecalls) { return ecalls.pin(view.bytes()); });
  }

  template <bool kConnected>
  void reset_link(uint32_t link) {
    call([&](Ecalls& ecalls) { return ecalls.reset_link(link, kConnected); });
  }

  size_t feed(uint32_t link, py::handle data) {
    const View view(data);
    size_t consumed = 0;
    call([&](Ecalls& ecalls) { return ecalls.feed(link, view.bytes(), consumed); });
    return consumed;
  }

  size_t drain(uint32_t link, py::handle out) {
    const View view(out, PyBUF_WRITABLE);
    size_t written = 0;
    call([&](Ecalls& ecalls) { return ecalls.drain(link, view.bytes(), written); });
    return written;
  }

  void close_batch() {
    call([](Ecalls& ecalls) { return ecalls.close_batch(); });
  }

  Stage work() {
    call([](Ecalls& ecalls) { return ecalls.work(); });
    return progress(0).stage;
  }

  Progress progress(uint32_t link) {
    Progress progress{};
    call([&](Ecalls& ecalls) { return ecalls.progress(link, progress); });
    return progress;
  }

  py::bytes seal_state() { return seal_whole(Sealable::state, {}, plan_.state_bytes); }

  py::bytes fold(py::handle parcels) {
    return seal_whole(Sealable::fold, View(parcels).bytes(), plan_.folded_bytes);
  }

  py::tuple seal_parcels(uint32_t cursor, py::handle out) {
    const View view(out, PyBUF_WRITABLE);
    size_t written = 0;
    call([&](Ecalls& ecalls) {
      return ecalls.seal(Sealable::parcels, cursor, {}, view.bytes(), written);
    });
    return py::make_tuple(written, cursor);
  }

  [[nodiscard]] double hidden_cpu_seconds() const {
    return backend()->helper_threads().hidden_cpu_seconds();
  }
  void close() { backend_.reset(); }

 private:
  explicit Handle(std::shared_ptr<platform::Backend> backend) : backend_(std::move(backend)) {}

  // Shared, so that closing on one thread cannot pull the enclave from under a call on another.
  [[nodiscard]] std::shared_ptr<platform::Backend> backend() const {
    if (!backend_) throw EnclaveError("the enclave has been closed");
    return backend_;
  }

  template <class Ecall>
  void call(const Ecall& ecall) {
    const auto held = backend();
    check(through_backend([&] { return ecall(held->ecalls()); }));
  }

  py::bytes seal_whole(Sealable what, ConstBytes in, size_t size) {
    std::vector<uint8_t> out(size);
    uint32_t cursor = 0;
    call([&](Ecalls& ecalls) { return ecalls.seal(what, cursor, in, out, size); });
    return to_python(out);
  }

  std::shared_ptr<platform::Backend> backend_;
  Plan plan_{};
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
      .value("admit_spread", Stage::admit_spread)
      .value("admit_gather", Stage::admit_gather)
      .value("admit_shift", Stage::admit_shift)
      .value("admit_look", Stage::admit_look)
      .value("verdict_shift", Stage::verdict_shift)
      .value("verdict_gather", Stage::verdict_gather)
      .value("verdict_spread", Stage::verdict_spread)
      .value("deal", Stage::deal)
      .value("route", Stage::route)
      .value("commit", Stage::commit)
      .finalize();
  py::class_<Progress>(module, "Progress", py::is_final())
      .def_readonly("stage", &Progress::stage)
      .def_readonly("epoch", &Progress::epoch)
      .def_readonly("bundles", &Progress::bundles)
      .def_readonly("enrolled", &Progress::enrolled)
      .def_readonly("awaited", &Progress::awaited)
      .def_readonly("first_awaited", &Progress::first_awaited)
      .def_readonly("unsent", &Progress::unsent);
}

}  // namespace

void bind_enclave(py::module_& module) {
  bind_progress(module);
  py::class_<Handle>(module, "Enclave", py::is_final())
      .def(py::init<size_t, const std::string&, py::handle>(), py::arg("threads"),
           py::arg("runtime") = py::bytes(), py::arg("image") = py::bytes())
      .def_static("with_insecure_seed", &Handle::with_insecure_seed)
      .def("open", &Handle::open)
      .def("report", &Handle::report, py::arg("target") = py::bytes())
      .def("pin", &Handle::pin)
      .def("connect", &Handle::reset_link<true>)
      .def("disconnect", &Handle::reset_link<false>)
      .def("feed", &Handle::feed)
      .def("drain", &Handle::drain)
      .def("attached",
           [](Handle& handle, uint32_t link) {
             const Progress progress = handle.progress(link);
             return py::make_tuple(progress.link_first, progress.link_clients);
           })
      .def("close_batch", &Handle::close_batch)
      .def("work", &Handle::work)
      .def("progress", [](Handle& handle) { return handle.progress(0); })
      .def("seal_state", &Handle::seal_state)
      .def("seal_parcels", &Handle::seal_parcels)
      .def("fold", &Handle::fold)
      .def("hidden_cpu_seconds", &Handle::hidden_cpu_seconds)
      .def("close", &Handle::close);
}

}  // namespace teems::bindings
