// The trusted side of the ECALLs: one caller at a time, in an order that the stage allows.
#pragma once

#include <atomic>
#include <memory>

#include "enclave/ecalls.hpp"
#include "enclave/platform.hpp"

namespace teems {

struct Server;

class Enclave final : public Ecalls {
 public:
  explicit Enclave(Platform& platform);
  Enclave(const Enclave&) = delete;
  Enclave& operator=(const Enclave&) = delete;
  ~Enclave() override;

  Status open(const Config& asked, ConstBytes state) override;
  Status report(ConstBytes target, Bytes out, size_t& written) override;
  Status pin(ConstBytes keys) override;
  Status reset_link(uint32_t link, bool connected) override;
  Status feed(uint32_t link, ConstBytes in, size_t& consumed) override;
  Status drain(uint32_t link, Bytes out, size_t& written) override;
  Status feed_many(Bytes slices, ConstBytes in) override;
  Status drain_many(Bytes slices, Bytes out) override;
  Status close_batch() override;
  Status work() override;
  Status seal(Sealable what, uint32_t& cursor, ConstBytes in, Bytes out, size_t& written) override;
  Status progress(uint32_t link, Progress& out) override;
  void help() override { workers_.help(); }

 private:
  template <class Call>
  Status alone(const Call& call);
  template <class Call>
  Status when_open(const Call& call);
  template <class Call>
  Status on_link(uint32_t link, const Call& call);

  Platform* platform_;
  EnclaveWorkers workers_;
  std::atomic<bool> busy_{false};
  std::unique_ptr<Server> server_;
};

}  // namespace teems
