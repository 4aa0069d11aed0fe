// The life of a small fleet. What the host sees of it does not depend on the traffic pattern.
#include <utility>

#include "audit/clients.hpp"
#include "audit/script.hpp"
#include "enclave/board_layout.hpp"
#include "swarm/traffic.hpp"

namespace teems::audit {
namespace {

class Scenario {
 public:
  Scenario(Paths paths, const Params& params, std::string_view pattern)
      : paths_(paths),
        plan_(make_plan(params)),
        traffic_(params, pattern, 0),
        silent_(pattern == "idle"),
        garbling_(pattern == "hotspot"),
        secrets_(paths),
        tokens_(params.clients),
        backlogs_(params.servers) {
    for (uint32_t home = 0; home < params.servers; home++) {
      homes_.emplace_back(plan_, secrets_, home, clients_on(params, home));
    }
    for (const auto make : {board_script, tally_script}) {
      if (auto script = make(plan_, secrets_, pattern)) scripts_.push_back(std::move(script));
    }
  }

  void run(uint64_t epochs, void (*after_each)()) {
    start(epochs == 1 || params_.backlog == 0);
    for (epoch_ = 1; epoch_ <= epochs; epoch_++) {
      const bool last = epoch_ == epochs;
      if (last && !states_.empty()) start(true);
      fleet_->stepped = last;
      upload(last && epochs > 1);
      fleet_->close_batch();
      if (params_.backlog > 0) store_and_fold();
      fleet_->advance_to(Stage::release);
      for (uint32_t server = 0; server < params_.servers; server++) {
        for (const auto& script : scripts_) script->release(*fleet_, server);
      }
      download();
      after_each();
      if (!last) fleet_->advance_to(Stage::ingest);
    }
    counts_.tell_all();
    if (has_board(params_)) tell("fetched", counts_.fetched);
  }

 private:
  // Of a start, only what a script restores and the clients' tables are ever stepped.
  void start(bool stepped) {
    const auto restore = [this](Fleet& fleet, uint32_t server) {
      fleet.stepped = true;
      for (const auto& script : scripts_) script->restore(fleet, server);
      fleet.stepped = false;
    };
    fleet_ = std::make_unique<Fleet>(paths_, params_, counts_, states_, restore);
    for (Clients& home : homes_) home.join(*fleet_);
    fleet_->stepped = stepped;
    for (uint32_t home = 0; has_board(params_) && home < params_.servers; home++) send_tables(home);
  }

  void send_tables(uint32_t home) {
    const size_t size = params_.follows * plan_.follow_bytes;
    Buffer tables(homes_[home].size() * size);
    for (uint32_t offset = 0; !silent_ && offset < homes_[home].size(); offset++) {
      for (const auto& script : scripts_) {
        script->write_table(offset * params_.servers + home, {&tables[offset * size], size});
      }
    }
    homes_[home].send_tables(*fleet_, tables);
  }

  [[nodiscard]] SecretWord tag_of(uint32_t client) const {
    return homes_[client % params_.servers].tag(client / params_.servers);
  }

  void write_message(swarm::Port sender, uint32_t receiver, uint8_t* bundle) const {
    const Bytes message{bundle + MailLayout(params_).sent(sender.slot), params_.msg_size};
    const Bytes body = message.subspan(sizeof(MessageHeader));
    const size_t length = traffic_.write_body(epoch_, sender, body);
    body[0] = static_cast<uint8_t>(epoch_);  // Its cell in a backlog.
    store(message.data(), message_header({receiver, tag_of(receiver)}, length));
  }

  // Each client grants the next one a token for the coming epoch, and spends the one it holds in
  // all its slots, so that all but the first are double spends.
  void write_bundle(uint32_t client, const std::vector<uint32_t>& id_receivers, uint8_t* bundle) {
    if (silent_) return;
    if (garbling_ && client % 3 == 1) {
      secrets_.random.fill(Bytes(bundle, plan_.bundle_bytes).subspan(sizeof(Control::saved_epoch)));
      return;
    }
    for (const auto& script : scripts_) script->write_bundle(epoch_, client, bundle);
    const uint32_t next = (client + 1) % params_.clients;
    const uint32_t previous = (client + params_.clients - 1) % params_.clients;
    const uint64_t phase = (epoch_ + 1) % params_.token_cycle;
    store(bundle, Control{0, (next + 1) | (phase << 40U), tag_of(next), epoch_ + 9});
    for (uint32_t slot = 0; slot < params_.token_out; slot++) {
      store(bundle + MailLayout(params_).token(slot), tokens_[previous]);
      write_message({client, slot}, previous, bundle);
    }
    for (uint32_t slot = 0; slot < params_.id_out; slot++) {
      write_message({client, params_.token_out + slot},
                    id_receivers[size_t{client} * params_.id_out + slot], bundle);
    }
  }

  // In the last of several epochs, each server misses one bundle and gets one that was altered.
  void upload(bool last) {
    const std::vector<uint32_t> id_receivers = traffic_.id_receivers(epoch_);
    for (uint32_t home = 0; home < params_.servers; home++) {
      const size_t present = homes_[home].size() - (last ? 1 : 0);
      Buffer bundles(present * plan_.bundle_bytes);
      for (uint32_t offset = 0; offset < present; offset++) {
        write_bundle(offset * params_.servers + home, id_receivers,
                     &bundles[offset * plan_.bundle_bytes]);
      }
      homes_[home].seal(epoch_, bundles);
      if (last) bundles.back() ^= 1U;
      homes_[home].upload(*fleet_, epoch_, bundles);
    }
  }

  // Keeps the backlog of each server's first client.
  void store_and_fold() {
    fleet_->advance_to(Stage::storing);
    states_.clear();
    for (uint32_t server = 0; server < params_.servers; server++) {
      // That is one long run of the cipher, with nothing else to compare.
      const bool stepped = std::exchange(fleet_->stepped, false);
      states_.push_back(fleet_->seal(server, Sealable::state));
      fleet_->stepped = stepped;
      for (const auto& script : scripts_) script->store(*fleet_, server);
      const Buffer parcels = fleet_->seal(server, Sealable::parcels);
      if (is_paced(params_)) continue;
      Buffer& backlog = backlogs_[server];
      backlog.insert(backlog.end(), parcels.data(), parcels.data() + plan_.parcel_bytes);
      const uint64_t before = counts_.folded;
      backlog = fleet_->seal(server, Sealable::fold, backlog);
      tell("backlog", counts_.folded - before);
    }
  }

  void download() {
    uint64_t tokened = 0;
    for (uint32_t home = 0; home < params_.servers; home++) {
      uint32_t client = home;
      for (const Buffer& mailbox : homes_[home].download(*fleet_, epoch_)) {
        const auto notice = load<Notice>(mailbox.data());
        tokens_[client] = notice.granted;
        tokened += notice.valid_tokens.raw() & 1U;
        client += params_.servers;
      }
    }
    tell("tokened", tokened);
  }

  Paths paths_;
  Plan plan_;
  const Params& params_ = plan_.params;
  swarm::Traffic traffic_;
  bool silent_;
  bool garbling_;
  Secrets secrets_;
  TaintCounts counts_;
  std::unique_ptr<Fleet> fleet_;
  std::vector<Clients> homes_;
  std::vector<std::unique_ptr<Script>> scripts_;
  std::vector<Token> tokens_;  // By receiver.
  std::vector<Buffer> states_;
  std::vector<Buffer> backlogs_;
  uint64_t epoch_ = 0;
};

}  // namespace

void run_epochs(Paths paths, const Params& params, std::string_view pattern, uint64_t epochs,
                void (*after_each)()) {
  require(fault_of(params) == nullptr && params.clients >= 3 * params.servers,
          "the scenario needs valid parameters, and three clients on each server");
  Scenario(paths, params, pattern).run(epochs, after_each);
}

}  // namespace teems::audit
