#include "enclave/round.hpp"

#include <algorithm>
#include <atomic>

#include "enclave/server.hpp"

namespace teems {
namespace {

constexpr size_t kPrefetchRows = 8;

struct Binding {
  uint64_t incarnation;
  uint64_t epoch;
  uint32_t round;
  uint16_t sender;
  uint16_t receiver;
};

size_t planes(const Round& round) { return round.second_from.width == 0 ? 1 : 2; }
Rows source(const Round& round, size_t plane) {
  return plane == 0 ? round.from : round.second_from;
}
Rows target(const Round& round, size_t plane) { return plane == 0 ? round.to : round.second_to; }

size_t item_bytes(const Round& round) { return round.from.width * planes(round); }
size_t frame_items(const Round& round) {
  return (kMaxNoiseBytes - crypto::kTagBytes) / item_bytes(round);
}

// What is left of one transfer, cut into frames.
class Stream {
 public:
  Stream(const Server& server, size_t sender, size_t receiver, size_t items_done)
      : transfer(server.round->pattern(sender, receiver)),
        binding{0, 0, server.round_number, static_cast<uint16_t>(sender),
                static_cast<uint16_t>(receiver)},
        round_(server.round),
        items_done_(items_done),
        frame_items_(frame_items(*server.round)),
        item_bytes_(item_bytes(*server.round)) {
    if (server.stage != Stage::hello) {
      binding.incarnation = server.memory.restarts->present().id[0];
      binding.epoch = server.epoch();
    }
  }

  [[nodiscard]] size_t frames() const {
    return divide_up(transfer.items - items_done_, frame_items_);
  }
  [[nodiscard]] size_t first_item(size_t frame) const {
    return std::min(items_done_ + frame * frame_items_, transfer.items);
  }
  [[nodiscard]] size_t items(size_t frame) const {
    return first_item(frame + 1) - first_item(frame);
  }
  [[nodiscard]] size_t plain_bytes(size_t frame) const { return items(frame) * item_bytes_; }
  [[nodiscard]] size_t offset(size_t frame) const {
    return framed_bytes(*round_, first_item(frame) - items_done_);
  }
  [[nodiscard]] size_t frames_within(size_t bytes) const {
    if (offset(frames()) <= bytes) return frames();
    return bytes / (frame_items_ * item_bytes_ + Channel::kOverhead);
  }
  [[nodiscard]] FrameHeader header(size_t frame) const {
    return frame_header(static_cast<Kind>(std::min(binding.round, 255U)),
                        plain_bytes(frame) + crypto::kTagBytes);
  }

  Transfer transfer;
  Binding binding;

 private:
  const Round* round_;
  size_t items_done_;
  size_t frame_items_;
  size_t item_bytes_;
};

Stride from_item(Stride stride, size_t item) {
  return {stride.first + item * stride.step, stride.step};
}

template <size_t kBytes>
void copy_small(uint8_t* to, size_t to_step, const uint8_t* from, size_t from_step, size_t items) {
  for (size_t k = 0; k < items; k++) {
    std::memcpy(to + k * to_step * kBytes, from + k * from_step * kBytes, kBytes);
  }
}

void copy_items(uint8_t* target, Stride to, const uint8_t* source, Stride from,
                const uint32_t* order, size_t bytes, size_t items) {
  target += to.first * bytes;
  const auto item = [&](size_t k) {
    const size_t index = from.first + k * from.step;
    return source + (order == nullptr ? index : order[index]) * bytes;
  };
  if (order == nullptr && to.step == 1 && from.step == 1) {
    std::memcpy(target, item(0), items * bytes);
  } else if (order == nullptr && bytes == 1) {
    copy_small<1>(target, to.step, item(0), from.step, items);
  } else if (order == nullptr && bytes == sizeof(SecretWord)) {
    copy_small<sizeof(SecretWord)>(target, to.step, item(0), from.step, items);
  } else {
    for (size_t k = 0; k < items; k++) {
      if (k + kPrefetchRows < items) {
        prefetch(item(k + kPrefetchRows), std::min<size_t>(bytes, 256));
      }
      std::memcpy(target + k * to.step * bytes, item(k), bytes);
    }
  }
}

void note_routes(const Round& round, Stride to, size_t items) {
  if (round.routes.empty()) return;
  for (size_t k = 0, row = to.first; k < items; k++, row += to.step) {
    round.routes[row] = load<SecretWord>(row_at(round.to, row));
  }
}

// Sealed in the thread's scratch: the cipher may read its output again, and the host could change
// its own.
void seal_frame(Server& server, const Channel& channel, const Stream& stream, size_t frame,
                size_t thread, uint8_t* out) {
  const Round& round = *server.round;
  const Stride from = from_item(stream.transfer.from, stream.first_item(frame));
  const size_t items = stream.items(frame);
  const size_t bytes = stream.plain_bytes(frame);
  uint8_t* scratch = server.memory.thread_scratch[thread].frame.data();
  const uint8_t* plain = scratch;
  if (planes(round) == 1 && from.step == 1 && round.order.empty()) {
    plain = source(round, 0).data + from.first * round.from.width;
  } else {
    for (size_t plane = 0; plane < planes(round); plane++) {
      copy_items(scratch, {plane * items}, source(round, plane).data, from, round.order.data(),
                 round.from.width, items);
    }
  }
  server.suite(thread).seal(channel.session.send_key, crypto::transport_nonce(channel.sent + frame),
                            bytes_of(stream.binding), {plain, bytes}, scratch, scratch + bytes);
  copy_out(out, stream.header(frame));
  std::memcpy(out + sizeof(FrameHeader), scratch, bytes + crypto::kTagBytes);
}

bool open_frame(Server& server, const Channel& channel, const Stream& stream, size_t frame,
                size_t thread, const uint8_t* in) {
  const Round& round = *server.round;
  const Stride to = from_item(stream.transfer.to, stream.first_item(frame));
  const size_t items = stream.items(frame);
  const size_t bytes = stream.plain_bytes(frame);
  if (copy_in<uint64_t>(in) != load<uint64_t>(bytes_of(stream.header(frame)).data())) return false;
  uint8_t* scratch = server.memory.thread_scratch[thread].frame.data();
  std::memcpy(scratch, in + sizeof(FrameHeader), bytes + crypto::kTagBytes);
  const bool in_place = planes(round) == 1 && to.step == 1;
  uint8_t* plain = in_place ? target(round, 0).data + to.first * round.from.width : scratch;
  if (!server.suite(thread).open(
          channel.session.receive_key, crypto::transport_nonce(channel.received + frame),
          bytes_of(stream.binding), {scratch, bytes}, plain, scratch + bytes)) {
    return false;
  }
  for (size_t plane = 0; !in_place && plane < planes(round); plane++) {
    copy_items(target(round, plane).data, to, scratch, {plane * items}, nullptr, round.from.width,
               items);
  }
  note_routes(round, to, items);
  return true;
}

bool stays_below(size_t limit, Stride stride, size_t items) {
  return items == 0 || (std::max({items, stride.first, stride.step}) <= kMaxRows &&
                        from_item(stride, items - 1).first < limit);
}

}  // namespace

size_t framed_bytes(const Round& round, size_t items) {
  return items * item_bytes(round) + divide_up(items, frame_items(round)) * Channel::kOverhead;
}

bool is_within_bounds(const Server& server, const Round& round) {
  const size_t last = planes(round) - 1;
  const size_t sources = round.order.empty() ? std::min(round.from.count, source(round, last).count)
                                             : round.order.size();
  const size_t targets = std::min({round.to.count, target(round, last).count,
                                   round.routes.empty() ? kMaxRows : round.routes.size()});
  bool within = true;
  for (size_t peer = 0; peer < server.params.servers; peer++) {
    const Transfer out = round.pattern(server.index, peer);
    const Transfer in = round.pattern(peer, server.index);
    within &= stays_below(sources, out.from, out.items) && stays_below(targets, in.to, in.items);
  }
  return within;
}

void begin_own_round(Server& server, Stage stage, Round round) {
  server.own_round = std::move(round);
  begin_round(server, stage, static_cast<uint32_t>(stage), server.own_round);
}

void begin_round(Server& server, Stage stage, uint32_t number, const Round& round) {
  server.stage = stage;
  server.round = &round;
  server.round_number = number;
  for (PeerLink& peer : server.memory.peers) peer.items_sent = peer.items_received = 0;

  const Transfer own = round.pattern(server.index, server.index);
  server.workers.for_ranges(
      own.items, 4 * frame_items(round), [&](size_t begin, size_t end, size_t) {
        const Stride to = from_item(own.to, begin);
        for (size_t plane = 0; plane < planes(round); plane++) {
          copy_items(target(round, plane).data, to, source(round, plane).data,
                     from_item(own.from, begin), round.order.data(), round.from.width, end - begin);
        }
        note_routes(round, to, end - begin);
      });
}

bool owes_us(const Server& server, size_t peer) {
  return is_round(server.stage) && peer != server.index &&
         server.memory.peers[peer].items_received < server.round->pattern(peer, server.index).items;
}

bool is_owed(const Server& server, size_t peer) {
  return is_round(server.stage) && peer != server.index &&
         server.memory.peers[peer].items_sent < server.round->pattern(server.index, peer).items;
}

Status feed_round(Server& server, size_t peer, ConstBytes in, size_t& consumed) {
  if (!owes_us(server, peer)) return Status::ok;
  PeerLink& link = server.memory.peers[peer];
  const Stream stream(server, peer, server.index, link.items_received);
  const size_t frames = stream.frames_within(in.size());
  std::atomic<bool> genuine{true};
  server.workers.for_each(frames, [&](size_t frame, size_t thread) {
    if (!open_frame(server, link.channel, stream, frame, thread, &in[stream.offset(frame)])) {
      genuine = false;
    }
  });
  if (!genuine) {
    server.stage = Stage::aborted;
    return Status::bad_peer_frame;
  }
  link.channel.received += frames;
  link.items_received = stream.first_item(frames);
  consumed = stream.offset(frames);
  return Status::ok;
}

void drain_round(Server& server, size_t peer, Bytes out, size_t& written) {
  if (!is_owed(server, peer)) return;
  PeerLink& link = server.memory.peers[peer];
  const Stream stream(server, server.index, peer, link.items_sent);
  const size_t frames = stream.frames_within(out.size());
  server.workers.for_each(frames, [&](size_t frame, size_t thread) {
    seal_frame(server, link.channel, stream, frame, thread, &out[stream.offset(frame)]);
  });
  link.channel.sent += frames;
  link.items_sent = stream.first_item(frames);
  written = stream.offset(frames);
}

}  // namespace teems
