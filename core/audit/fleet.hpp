// A fleet of real enclaves in this process, whose host looks for taint in all that they hand it.
#pragma once

#include <functional>

#include "audit/taint_probe.hpp"

namespace teems::audit {

inline constexpr crypto::Key kDoorKey{1};

class Fleet {
 public:
  using Restore = std::function<void(Fleet&, uint32_t server)>;

  // Opens and links the enclaves, anew or from one sealed state for each. `restore` runs between.
  Fleet(Paths paths, const Params& params, TaintCounts& counts, const std::vector<Buffer>& states,
        const Restore& restore = {});
  Fleet(const Fleet&) = delete;
  Fleet& operator=(const Fleet&) = delete;
  ~Fleet();

  [[nodiscard]] ConstBytes keys() const { return keys_; }
  [[nodiscard]] uint32_t client_link() const { return plan_.params.servers; }

  void connect(uint32_t server, uint32_t link);
  void feed(uint32_t server, uint32_t link, ConstBytes frames);
  Buffer drain(uint32_t server, uint32_t link);
  // Each is one ECALL. The first returns the slices, and the second what each link is sent.
  std::vector<Slice> feed_many(uint32_t server, std::vector<Slice> slices, ConstBytes in);
  std::vector<Buffer> drain_many(uint32_t server, const std::vector<uint32_t>& links);
  Buffer seal(uint32_t server, Sealable what, ConstBytes parcels = {}, uint32_t cursor = 0);
  void close_batch();
  // Any other ECALL, which must end with this status.
  void expect(Status status, uint32_t server, const std::function<Status(Ecalls&)>& call);
  // Works, and carries the rounds between the servers, until they reach the stage.
  void advance_to(Stage stage);

  bool stepped = false;  // Whether the ECALLs' instructions are recorded.

 private:
  struct Node;

  template <class Call>
  void enter(uint32_t server, const Call& call);
  Buffer received(size_t written);
  void carry(uint32_t sender, uint32_t receiver);

  Plan plan_;
  std::vector<std::unique_ptr<Node>> nodes_;
  Buffer keys_;
  Buffer out_;
  bool linked_ = false;
};

}  // namespace teems::audit
