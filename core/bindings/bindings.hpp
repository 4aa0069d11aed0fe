// What the parts of the extension share.
#pragma once

#include <pybind11/pybind11.h>

#include <stdexcept>

#include "api/boundary.hpp"
#include "enclave/ecalls.hpp"
#include "enclave/wire.hpp"

namespace teems::bindings {

namespace py = pybind11;

void bind_enclave(py::module_& module);
void bind_client_sockets(py::module_& module);
void bind_registry(py::module_& module);
void bind_swarm(py::module_& module);
void bind_oblivious(py::module_& module);

// A Python object's contiguous bytes, held for as long as this lives. Needs the GIL at both ends.
class View {
 public:
  explicit View(py::handle object, int flags = PyBUF_SIMPLE) {
    if (PyObject_GetBuffer(object.ptr(), &buffer_, flags) != 0) throw py::error_already_set();
  }
  View(const View&) = delete;
  View& operator=(const View&) = delete;
  ~View() { PyBuffer_Release(&buffer_); }

  [[nodiscard]] uint8_t* data() const { return static_cast<uint8_t*>(buffer_.buf); }
  [[nodiscard]] size_t size() const { return static_cast<size_t>(buffer_.len); }
  [[nodiscard]] Bytes bytes() const { return {data(), size()}; }
  [[nodiscard]] const Py_buffer& buffer() const { return buffer_; }

 private:
  Py_buffer buffer_{};
};

template <class Call>
auto without_gil(const Call& call) {
  const py::gil_scoped_release released;
  return call();
}

inline py::bytes to_python(ConstBytes bytes) {
  return {reinterpret_cast<const char*>(bytes.data()), bytes.size()};
}

template <class T>
T from_python(py::handle object) {
  const View view(object);
  if (view.bytes().size() != sizeof(T)) {
    throw std::invalid_argument("expected " + std::to_string(sizeof(T)) + " bytes");
  }
  return load<T>(view.bytes().data());
}

inline Params params_from(py::handle object) {
  const View view(object);
  if (view.size() < kFirstParamsBytes || view.size() > sizeof(Params)) {
    throw std::invalid_argument("these are not encoded parameters");
  }
  Params params{};
  std::memcpy(&params, view.data(), view.size());
  if (const char* fault = fault_of(params)) throw std::invalid_argument(fault);
  return params;
}

class EnclaveError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};
class AbortError : public std::runtime_error {
  using std::runtime_error::runtime_error;
};

// Raises a failure of libteems, on the thread where it happened, as the exception for its kind.
void check(teems_status status);
// Of a Python Enclave.
std::shared_ptr<teems_enclave> enclave_in(py::handle object);
teems_plan plan_for(const teems_params& params);

}  // namespace teems::bindings
