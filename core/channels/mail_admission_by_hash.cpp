// Admission in two rounds. Each key goes to the server that a fresh secret hash of its address
// names, in buckets of a fixed size, and its verdict comes back.
//
// A flood cannot fill a bucket, because only the first id_in + 1 of a server's keys for one address
// must go there. The others have lost already, and go wherever there is room: at the right server
// they come too late, and at any other their receiver's key is missing.
#include "channels/mail_admission.hpp"
#include "enclave/random_buckets.hpp"
#include "oblivious/scan.hpp"

namespace teems {
namespace {

using oblivious::Keys;
using oblivious::Tape;

constexpr size_t kHashedTogether = 512;
static_assert(kMaxServers <= 256, "56 bits of hash, times the servers, must fit a word");

void merge_keys(const Context& context, Keys keys, Tape tape) {
  oblivious::merge(context.machine, some_keys(keys, 0, tape.count), tape.run, tape);
}

}  // namespace

void Admission::by_hash(Schedule& epoch, const Home& home) {
  const Params& params = epoch.plan.params;
  const size_t messages = epoch.plan.max_clients * id_out_;
  const size_t own = messages + epoch.plan.max_clients;
  const size_t bucket = random_bucket_size(own, params.id_in + 1, params.servers);
  const size_t count = bucket * params.servers;
  const Keys sent{epoch.take_words(count), epoch.take_words(count)};
  const Keys received{epoch.take_words(count), epoch.take_words(count)};
  const Bytes returned = epoch.take<uint8_t>(count);
  const Bytes judged = epoch.take<uint8_t>(count);
  const Tape sorting = epoch.take_tape(messages);
  const Tape joining = epoch.take_tape(own, messages);
  const Tape splitting = epoch.take_tape(count, bucket, Tape::Kind::stable_split);
  const Tape merging = epoch.take_tape(count, bucket);
  if (epoch.refusal() != nullptr) return;
  messages_ = some_keys(sent, 0, messages);
  receivers_ = some_keys(sent, messages, count - messages);
  verdicts_ = returned.data();

  // Whichever keys are not in use lend their memory.
  epoch.compute([=, *this](const Context& context) {
    draw_keys(context, home);
    merge_keys(context, sent, sorting);
    merge_keys(context, sent, joining);
    pick_servers(context, home, some_keys(sent, 0, own), received.high);
    split_by_server(context, received.high, splitting);
    oblivious::rewind(context.machine, splitting, sent.high);
    oblivious::rewind(context.machine, splitting, sent.low);
  });
  epoch.exchange("admit", {all_to_all(bucket), as_rows(sent.high), as_rows(received.high),
                           as_rows(sent.low), as_rows(received.low)});
  epoch.compute([=](const Context& context) {
    merge_keys(context, received, merging);
    const Bytes starts = returned;
    starts[0] = 1;
    context.for_each(count - 1, [received, starts](size_t i) {
      (!same_address(received, i, i + 1)).as_word().store_low(starts[i + 1]);
    });
    weigh(context, received, sent.high);
    oblivious::scan(context.machine, oblivious::Scan::sum, sent.high, starts);
    judge(context, sent.high, judged.data());
    oblivious::rewind(context.machine, merging, judged);
  });
  epoch.exchange("verdict", {all_to_all(bucket), as_rows(judged), as_rows(returned)});
  epoch.compute([=, words = received.high](const Context& context) {
    context.for_each(count, [words, returned](size_t i) { words[i] = returned[i]; });
    oblivious::replay(context.machine, splitting, words);
    oblivious::rewind(context.machine, joining, words);
    oblivious::rewind(context.machine, sorting, words);
    context.for_each(messages, [words, returned](size_t i) { words[i].store_low(returned[i]); });
  });
}

// `keys` are sorted. Any further entries of `servers` are for padding.
void Admission::pick_servers(const Context& context, const Home& home, Keys keys,
                             std::span<SecretWord> servers) {
  const Params& params = context.plan.params;
  const crypto::Key key = admission_key(*context.suites[0], home.fleet_key(),
                                        home.restarts().present().id, context.epoch);
  const size_t clump = params.id_in + 1;
  const auto pick = [&](size_t begin, size_t end, size_t thread) {
    std::array<std::array<SecretWord, 2>, kHashedTogether> blocks;
    for (size_t i = begin; i < end; i++)
      blocks[i - begin] = {keys.high[i], keys.low[i] >> kDrawBits};
    context.suites[thread]->permute(key, array_bytes(std::span(blocks).first(end - begin)));
    for (size_t i = begin; i < end; i++) {
      servers[i] = ((blocks[i - begin][0] >> 8U) * params.servers) >> 56U;
      if (i >= clump) servers[i] = servers[i] | same_address(keys, i - clump, i).mask();
    }
  };
  context.machine.workers->for_ranges(keys.high.size(), kHashedTogether, pick);
  std::fill(servers.begin() + keys.high.size(), servers.end(), oblivious::kNowhere);
}

}  // namespace teems
