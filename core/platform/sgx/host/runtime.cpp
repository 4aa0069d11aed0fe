// Untrusted: the ECALLs through Intel's runtime. Linked once for simulation and once for hardware.
#include <sgx_urts.h>

#include <csignal>
#include <vector>

#include "enclave/wire.hpp"
#include "platform/backend.hpp"
#include "platform/sgx/host/status.hpp"
#include "platform/sgx/interface.hpp"
#include "teems_u.h"

namespace teems::sgx {
namespace {

// An OCALL comes out on the thread that went in, and says nothing of which enclave it is from.
thread_local HelperCalls* helper_calls = nullptr;

// The simulator lends a thread's own storage to the enclave, so a handler that ran inside would
// crash on its first use of errno. Faults stay unblocked, as Intel's runtime catches them.
class SignalsDeferred {
 public:
  SignalsDeferred() {
    sigset_t deferred;
    sigfillset(&deferred);
    for (const int fault : {SIGSEGV, SIGBUS, SIGFPE, SIGILL, SIGTRAP}) sigdelset(&deferred, fault);
    pthread_sigmask(SIG_BLOCK, &deferred, &before_);
  }
  SignalsDeferred(const SignalsDeferred&) = delete;
  SignalsDeferred& operator=(const SignalsDeferred&) = delete;
  ~SignalsDeferred() { pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

class Loaded {
 public:
  explicit Loaded(ConstBytes image) {
    std::vector<uint8_t> copy(image.begin(), image.end());  // Intel's loader may write to it.
    const SignalsDeferred deferred;
    check(sgx_create_enclave_from_buffer_ex(copy.data(), copy.size(), /*debug=*/0, &id_, nullptr, 0,
                                            nullptr));
  }
  Loaded(const Loaded&) = delete;
  Loaded& operator=(const Loaded&) = delete;
  ~Loaded() {
    const SignalsDeferred deferred;
    sgx_destroy_enclave(id_);
  }

  [[nodiscard]] sgx_enclave_id_t id() const { return id_; }

 private:
  sgx_enclave_id_t id_ = 0;
};

uint32_t interface_of(const Loaded& enclave) {
  const SignalsDeferred deferred;
  uint32_t version = 0;
  const sgx_status_t status = teems_interface(enclave.id(), &version);
  if (status == SGX_ERROR_INVALID_FUNCTION) return 1;
  check(status);
  if (version > kInterfaceVersion) {
    throw platform::SgxFault("it comes from a newer pyteems. Install that one");
  }
  return version;
}

class SgxBackend final : public platform::Backend, private Ecalls {
 public:
  SgxBackend(ConstBytes image, size_t threads)
      : enclave_(image),
        interface_(interface_of(enclave_)),
        helper_threads_(threads, [this] { help(); }) {}

  Ecalls& ecalls() override { return *this; }
  [[nodiscard]] const platform::HelperThreads& helper_threads() const override {
    return helper_threads_;
  }

 private:
  template <class Proxy, class... Arguments>
  Status enter(Proxy proxy, Arguments... arguments) {
    const SignalsDeferred deferred;
    helper_calls = &helper_threads_;
    uint32_t result = 0;
    const sgx_status_t status = proxy(enclave_.id(), &result, arguments...);
    if (status == SGX_ERROR_OUT_OF_TCS) return Status::busy;
    check(status);
    return static_cast<Status>(result);
  }

  // For an enclave that has no calls on many links.
  template <class Call, class Buffer>
  Status one_by_one(Call call, Bytes slices, Buffer buffer) {
    if (slices.size() % sizeof(Slice) != 0) return Status::bad_argument;
    for (size_t at = 0; at < slices.size(); at += sizeof(Slice)) {
      auto slice = load<Slice>(&slices[at]);
      slice.status = Status::bad_argument;
      slice.moved = 0;
      if (slice.link >= servers_ && slice.lies_within(buffer.size())) {
        slice.status =
            (this->*call)(slice.link, buffer.subspan(slice.offset, slice.size), slice.moved);
      }
      for (const Status of_all : {Status::busy, Status::out_of_order, Status::aborted}) {
        if (slice.status == of_all) return of_all;
      }
      store(&slices[at], slice);
    }
    return Status::ok;
  }

  Status open(const Config& config, ConstBytes state) override {
    servers_ = config.params.servers;
    const ConfigV1 old = to_v1(config);
    const ConstBytes bytes = interface_ == 1 ? bytes_of(old) : bytes_of(config);
    return enter(teems_open, bytes.data(), bytes.size(), state.data(), state.size());
  }
  Status report(ConstBytes target, Bytes out, size_t& written) override {
    return enter(teems_report, target.data(), target.size(), out.data(), out.size(), &written);
  }
  Status pin(ConstBytes keys) override { return enter(teems_pin, keys.data(), keys.size()); }
  Status reset_link(uint32_t link, bool connected) override {
    return enter(teems_reset_link, link, connected ? 1U : 0U);
  }
  Status feed(uint32_t link, ConstBytes in, size_t& consumed) override {
    return enter(teems_feed, link, in.data(), in.size(), &consumed);
  }
  Status drain(uint32_t link, Bytes out, size_t& written) override {
    return enter(teems_drain, link, out.data(), out.size(), &written);
  }
  Status feed_many(Bytes slices, ConstBytes in) override {
    if (interface_ < 3) return one_by_one(&SgxBackend::feed, slices, in);
    return enter(teems_feed_many, slices.data(), slices.size(), in.data(), in.size());
  }
  Status drain_many(Bytes slices, Bytes out) override {
    if (interface_ < 3) return one_by_one(&SgxBackend::drain, slices, out);
    return enter(teems_drain_many, slices.data(), slices.size(), out.data(), out.size());
  }
  Status close_batch() override { return enter(teems_close_batch); }
  Status work() override { return enter(teems_work); }
  Status seal(Sealable what, uint32_t& cursor, ConstBytes in, Bytes out, size_t& written) override {
    return enter(teems_seal, static_cast<uint32_t>(what), &cursor, in.data(), in.size(), out.data(),
                 out.size(), &written);
  }
  Status progress(uint32_t link, Progress& out) override {
    ProgressV1 old{};
    const Bytes bytes = interface_ == 1 ? writable_bytes_of(old) : writable_bytes_of(out);
    const Status status = enter(teems_progress, link, bytes.data(), bytes.size());
    if (interface_ == 1) out = from_v1(old);
    return status;
  }
  // A helper that cannot get in leaves its share to the others.
  void help() override {
    const SignalsDeferred deferred;
    teems_help(enclave_.id());
  }

  Loaded enclave_;
  uint32_t interface_;
  uint32_t servers_ = 0;
  platform::HelperThreads helper_threads_;
};

}  // namespace
}  // namespace teems::sgx

void teems_rouse_helpers(size_t tasks) { teems::sgx::helper_calls->rouse_helpers(tasks); }
void teems_await_helpers() { teems::sgx::helper_calls->await_helpers(); }

extern "C" [[gnu::visibility("default")]] teems::platform::Backend* teems_new_backend(
    teems::ConstBytes image, size_t threads) {
  return new teems::sgx::SgxBackend(image, threads);
}
