// An operator who evicts the holders of one id until it is retired, and an idle board's trailers.
#include <string>

#include "audit/clients.hpp"
#include "enclave/board_layout.hpp"
#include "platform/backend.hpp"

namespace teems::audit {
namespace {

constexpr Params kMail{.clients = 2, .servers = 1, .msg_size = 64, .backlog = 1};

Params board() {
  Params params = kMail;
  params.token_out = params.token_in = params.id_out = params.id_in = 0;
  params.post_out = params.post_in = params.post_keep = params.follows = 1;
  return params;
}

class Evictions {
 public:
  Evictions(Paths paths, const Params& params)
      : paths_(paths), plan_(make_plan(params)), secrets_(paths), logs_(2 + spare_banks(params)) {
    restart({});
  }

  void run() {
    evict();  // Of an id that nobody holds.
    enrol(Answer::accepted);
    evict();  // Before its first bundle.
    for (size_t holder = 0; holder <= spare_banks(plan_.params); holder++) {
      Clients clients = enrol(Answer::accepted);
      run_epoch(&clients);
      evict();
    }
    const Buffer state = run_epoch(nullptr);
    if (has_board(plan_.params)) {
      resume_from_a_trailer(state);
    } else {
      restart(state);
    }
    enrol(Answer::taken);
    counts_.tell_all();
  }

 private:
  void restart(const Buffer& state) {
    const auto restore = [&](Fleet& fleet, uint32_t server) {
      for (uint32_t bank = 0; has_board(plan_.params) && bank < logs_.size(); bank++) {
        fleet.seal(server, Sealable::restored_cells, logs_[bank], bank);
      }
    };
    fleet_ = std::make_unique<Fleet>(paths_, plan_.params, counts_,
                                     std::vector<Buffer>(state.empty() ? 0 : 1, state), restore);
  }

  Clients enrol(Answer due) {
    Clients clients(plan_, secrets_, 0, 1);
    Request request = clients.connect(*fleet_);
    request.invitation = invitation_for(*secrets_.suite, kDoorKey, 0, 1, evictions_);
    RequestExtension extension{{}, 1, 0, 1, 1, {7}, {}};
    secrets_.random.fill(extension.chain_key);
    require(clients.ask(*fleet_, request, extension) == due, "an heir got another answer");
    const auto member = load<Member>(fleet_->seal(0, Sealable::member).data());
    require(member.evictions == evictions_ && member.key[0] == (due == Answer::accepted ? 7 : 0),
            "the host was told of another member");
    return clients;
  }

  void evict() {
    evictions_++;
    for (int repeat = 0; repeat < 2; repeat++) {
      fleet_->seal(0, Sealable::eviction, bytes_of(evictions_));
    }
    fleet_->expect(Status::bad_argument, 0, [](Ecalls& enclave) {
      uint32_t client = 0;
      size_t written = 0;
      return enclave.seal(Sealable::eviction, client, {}, {}, written);
    });
  }

  // Returns the sealed state, or its trailer if that will do.
  Buffer run_epoch(Clients* present) {
    if (present != nullptr) {
      if (has_board(plan_.params)) present->send_tables(*fleet_, Buffer(plan_.follow_bytes));
      Buffer bundle(plan_.bundle_bytes);
      present->seal(epoch_, bundle);
      present->upload(*fleet_, epoch_, bundle);
    }
    fleet_->close_batch();
    fleet_->advance_to(Stage::storing);
    Buffer sealed;
    if (has_board(plan_.params)) {
      if (const Buffer entry = fleet_->seal(0, Sealable::posts); !entry.empty()) {
        logs_.at(load<StoredPostsHeader>(entry.data()).client) = entry;
      }
      sealed = fleet_->seal(0, Sealable::later_epoch);
    }
    if (sealed.empty()) sealed = fleet_->seal(0, Sealable::state);
    fleet_->advance_to(Stage::ingest);
    epoch_++;
    return sealed;
  }

  void resume_from_a_trailer(Buffer state) {
    const Buffer trailer = run_epoch(nullptr);
    require(trailer.size() < state.size(), "an idle board sealed a whole state");
    state.insert(state.end(), trailer.begin(), trailer.end());
    Buffer altered = state;
    altered.back() ^= 1U;
    std::string ending;
    try {
      restart(altered);
    } catch (const std::runtime_error& error) {
      ending = error.what();
    }
    require(ending == platform::describe(Status::bad_state), "an altered trailer was taken");
    restart(state);
  }

  Paths paths_;
  Plan plan_;
  Secrets secrets_;
  TaintCounts counts_;
  std::unique_ptr<Fleet> fleet_;
  std::vector<Buffer> logs_;  // By bank. Each gets one entry at most.
  uint32_t evictions_ = 0;
  uint64_t epoch_ = 1;
};

}  // namespace

void run_evictions(Paths paths) {
  for (const Params& params : {kMail, board()}) Evictions(paths, params).run();
}

}  // namespace teems::audit
