// Posts, follows and their changes, and a host that keeps a log and checkpoints.
#include <utility>

#include "audit/script.hpp"
#include "enclave/board_layout.hpp"
#include "enclave/keys.hpp"
#include "swarm/traffic.hpp"

namespace teems::audit {
namespace {

class BoardScript final : public Script {
 public:
  BoardScript(const Plan& plan, Secrets& secrets, std::string_view pattern)
      : params_(plan.params),
        layout_(params_, start_of("board", params_)),
        suite_(secrets.suite.get()),
        topics_(pattern == "hotspot" ? 1 : (pattern == "zipf" ? params_.clients : 3)),
        posting_homes_(pattern == "one-server" ? 1 : params_.servers),
        stored_(params_.clients) {}

  void write_table(uint32_t /*client*/, Bytes table) override {
    for (size_t place = 0; place < params_.follows; place++) {
      write_follow(place == 1 ? 1 : 0, &table[place * layout_.follow_bytes()]);
    }
  }

  void write_bundle(uint64_t /*epoch*/, uint32_t client, uint8_t* bundle) override {
    write_follow(below(params_.follows + 1), bundle + layout_.change());
    if (client % params_.servers >= posting_homes_) return;
    for (size_t slot = 0; slot < params_.post_out; slot++) {
      const crypto::Block secret = any_topic();
      const uint64_t length = below(layout_.body_bytes() + 1);
      uint8_t* post = bundle + layout_.posted(slot);
      teems::store(post, PostHeader{(1 + below(params_.post_keep)) | (length << 32U),
                                    below(3),
                                    {secret, reading_half(*suite_, secret)},
                                    {below(4), below(4)}});
      std::fill_n(post + sizeof(PostHeader), length, static_cast<uint8_t>(client + 1));
    }
  }

  void store(Fleet& fleet, uint32_t server) override {
    expect(fleet, Status::out_of_order, Sealable::cells, server, {});
    const Buffer entries = fleet.seal(server, Sealable::posts);
    const size_t size = layout_.stored_bytes(params_.post_out);
    for (size_t at = 0; at < entries.size(); at += size) {
      Buffer& chain = stored_.at(load<StoredPostsHeader>(&entries[at]).client);
      chain.insert(chain.end(), &entries[at], &entries[at] + size);
    }
  }

  // One client after the other gets a checkpoint.
  void release(Fleet& fleet, uint32_t server) override {
    if (params_.backlog == 0) return;
    const size_t local = (releases_++ / params_.servers) % clients_on(params_, server);
    const auto client = static_cast<uint32_t>(local * params_.servers + server);
    stored_[client] = fleet.seal(server, Sealable::cells, {}, client);
  }

  void restore(Fleet& fleet, uint32_t server) override {
    const auto give = [&](Status status, uint32_t client, ConstBytes stored) {
      expect(fleet, status, Sealable::restored_cells, client, stored);
    };
    if (params_.backlog == 0) return;
    if (stored_[server].empty()) return give(Status::bad_parcels, server, Buffer(1));
    const bool stepped = std::exchange(fleet.stepped, false);
    Buffer altered = stored_[server];
    altered.back() ^= 1U;
    give(Status::ok, server, stored_[server]);
    give(Status::bad_parcels, server, altered);
    give(Status::bad_state, server, {});
    fleet.stepped = stepped;
    for (uint32_t client = server; client < params_.clients; client += params_.servers) {
      give(Status::ok, client, stored_[client]);
    }
  }

 private:
  void expect(Fleet& fleet, Status status, Sealable what, uint32_t client, ConstBytes in) const {
    fleet.expect(status, client % params_.servers, [&](Ecalls& enclave) {
      size_t written = 0;
      return enclave.seal(what, client, in, {}, written);
    });
  }

  uint64_t below(uint64_t bound) { return swarm::mix(drawn_ += swarm::kGolden) % bound; }

  // It serves as both of a label's secrets. The lower numbers are the more popular.
  crypto::Block any_topic() { return {static_cast<uint8_t>(1 + below(1 + below(topics_)))}; }

  void write_follow(uint64_t place, uint8_t* entry) {
    const crypto::Block secret = any_topic();
    teems::store(entry, FollowEntry{place, 0, {writing_half(*suite_, secret), secret}});
    if (params_.filter_depth == 0) return;
    const uint64_t all = uint64_t{0xFFFFFFFF} << 32U;
    teems::store(entry + sizeof(FollowEntry), Ranges{all | below(3), all, all, all});
  }

  Params params_;
  BoardLayout layout_;
  crypto::Suite* suite_;
  uint32_t topics_;
  uint32_t posting_homes_;
  std::vector<Buffer> stored_;  // By client: its checkpoint if it has one, and its later entries.
  uint64_t drawn_ = 0;
  size_t releases_ = 0;
};

}  // namespace

std::unique_ptr<Script> board_script(const Plan& plan, Secrets& secrets, std::string_view pattern) {
  return has_board(plan.params) ? std::make_unique<BoardScript>(plan, secrets, pattern) : nullptr;
}

}  // namespace teems::audit
