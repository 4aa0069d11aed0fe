#include "platform/backend.hpp"

namespace teems::platform {

const char* describe(Status status) {
  switch (status) {
    case Status::ok:
      return "the call succeeded";
    case Status::busy:
      return "another thread is inside the enclave";
    case Status::out_of_order:
      return "the enclave's present stage does not allow this call";
    case Status::bad_argument:
      return "the enclave was given a parameter, link or buffer that is out of range";
    case Status::no_memory:
      return "the enclave could not get the memory that these parameters need";
    case Status::platform_failed:
      return "the platform gave the enclave no entropy, cipher, sealing key or report";
    case Status::bad_state:
      return "the sealed state is damaged, or belongs to another server, parameter set, enclave or "
             "processor, or to newer microcode";
    case Status::wrong_manifest:
      return "the manifest is not the one that this enclave and its state belong to";
    case Status::bad_parcels:
      return "the stored parcels are damaged, or are not one client's in order";
    case Status::bad_frame:
      return "a frame on the link was malformed or out of place";
    case Status::bad_handshake:
      return "the handshake failed: the other end has another manifest, or it was altered";
    case Status::link_closed:
      return "the link is closed, or a newer one has replaced it";
    case Status::bad_peer_frame:
      return "a frame from another server was missing, repeated or altered";
    case Status::states_differ:
      return "the servers did not all start from the same sealed state";
    case Status::aborted:
      return "the enclave has aborted its epoch and must be started again";
    case Status::bad_round:
      return "the engine's pattern for a round reaches outside the rows that it names";
  }
  return "the enclave returned an unknown status";
}

}  // namespace teems::platform
