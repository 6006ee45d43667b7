// A CUDA backend for a CPU build of torch. Its tensors are ordinary ones that say cuda:0, and lie in host
// memory that is counted. Each operation runs the CPU's kernel on CPU tensors that alias them.
// A copy on a side stream is put off until something waits for it, and whatever would race with it fails.
#include <ATen/core/Tensor.h>
#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/CPUAllocator.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <signal.h>
#include <torch/library.h>

#include <fstream>
#include <map>
#include <mutex>

using namespace c10;
using at::Tensor;

namespace {
const Device GPU(kCUDA, 0);

// Python reads and writes this through ctypes; device.py has its twin.
struct Account {
  int64_t pid, bytes;
};
struct State {
  Account *accounts, *own;  // of all the processes on this card, in a shared file
  int64_t count, total, allowed, allocated, peak;
  int64_t stream, awaited;        // the current one, and the launches on the default one that it waits for
  int64_t launches, copies;       // so far: on the default stream, and queued on the others
  const char *failing, *failure;  // operations whose names start with the first raise the second
  const char* log;                // a file that gets a line for each launch, copy and wait
} state;

// Memory.

std::recursive_mutex books;
using Address = const char*;
using Ranges = std::map<Address, size_t>;
Ranges on_device, pinned;

bool within(const Ranges& ranges, const void* memory, size_t size = 1) {
  std::lock_guard lock(books);
  auto after = ranges.upper_bound(Address(memory));
  return after != ranges.begin() && (--after, Address(memory) + size <= after->first + after->second);
}

struct Copy {
  int64_t number, stream;
  Address to, from;
  size_t size;
};
std::vector<Copy> queued;

bool is_being_copied(const void* memory, size_t size, Address Copy::*side) {
  std::lock_guard lock(books);
  auto overlaps = [&](Copy& one) { return one.*side < Address(memory) + size && memory < one.*side + one.size; };
  return std::ranges::any_of(queued, overlaps);
}

void give_up(Ranges& ranges, const void* memory) {
  std::lock_guard lock(books);
  size_t size = ranges[Address(memory)];
  if (is_being_copied(memory, size, &Copy::to) || is_being_copied(memory, size, &Copy::from)) {
    fputs("pretend CUDA: memory was freed while another stream was copying it\n", stderr);
    abort();
  }
  ranges.erase(Address(memory));
}

int64_t used() {
  int64_t sum = 0;
  for (Account* one = state.accounts; one < state.accounts + state.count; ++one)
    if (one->bytes && kill(one->pid, 0) == 0) sum += one->bytes;
  return sum;
}

struct Charge {
  DataPtr memory;
  int64_t size;
  Charge(DataPtr host, int64_t bytes) : memory(std::move(host)), size((bytes + 511) / 512 * 512) {
    std::lock_guard lock(books);
    TORCH_CHECK_WITH(OutOfMemoryError, state.allocated + size <= state.allowed && used() + size <= state.total,
                     "CUDA out of memory. Tried to allocate ", size, " bytes.");
    state.own->bytes += size;
    if (bytes) on_device[Address(memory.get())] = bytes;
    state.peak = std::max(state.peak, state.allocated += size);
  }
  ~Charge() {
    std::lock_guard lock(books);
    give_up(on_device, memory.get());
    state.own->bytes -= size;
    state.allocated -= size;
  }
};

DataPtr charged(DataPtr host, size_t bytes) {
  auto* charge = new Charge(std::move(host), bytes);
  return {charge->memory.get(), charge, [](void* it) { delete static_cast<Charge*>(it); }, GPU};
}

struct DeviceMemory : Allocator {
  DataPtr allocate(size_t bytes) override { return charged(GetCPUAllocator()->allocate(bytes), bytes); }
  void copy_data(void* to, const void* from, size_t bytes) const override { memcpy(to, from, bytes); }
} device_memory;

struct PinnedMemory : DeviceMemory {
  static void release(void* memory) {
    give_up(pinned, memory);
    GetCPUAllocator()->raw_deallocate(memory);
  }
  DataPtr allocate(size_t bytes) override {
    void* memory = GetCPUAllocator()->raw_allocate(bytes + 1);
    std::lock_guard lock(books);
    pinned[Address(memory)] = bytes + 1;
    return {memory, memory, release, kCPU};
  }
} pinned_memory;

bool is_pinned(const void* memory) { return within(pinned, memory); }

// Operations.

Tensor over(Storage storage, const Tensor& like, DispatchKey key) {
  Tensor made = at::detail::make_tensor<TensorImpl>(std::move(storage), DispatchKeySet(key), like.dtype());
  made.unsafeGetTensorImpl()->set_sizes_and_strides(like.sizes(), like.strides(), like.storage_offset());
  return made;
}

// One operation's tensors and storages, each with its twin on the other side.
struct Call {
  std::vector<std::pair<Storage, Storage>> storages;  // on the device, on the host
  std::vector<std::pair<Tensor, Tensor>> tensors;
  std::vector<Tensor> host;  // arguments that really are there
  std::optional<Device> target;

  Storage to_host(const Storage& real) {
    for (auto& [theirs, twin] : storages)
      if (theirs.is_alias_of(real)) return twin;
    size_t size = real.nbytes();
    TORCH_CHECK(!size || within(on_device, real.data(), size) || within(pinned, real.data(), size),
                "CUDA error: an illegal memory access was encountered");
    DataPtr borrowed(real.mutable_data(), kCPU);
    Storage twin({}, real.nbytes(), std::move(borrowed), GetCPUAllocator(), true);
    return storages.emplace_back(real, twin).second;
  }

  Storage to_device(const Storage& twin) {
    auto known = std::ranges::find_if(storages, [&](auto& pair) { return pair.second.is_alias_of(twin); });
    Storage real = known != storages.end() ? known->first : Storage({}, 0, &device_memory, true);
    if (known == storages.end()) storages.emplace_back(real, twin);
    if (real.data() != twin.data()) {  // it is new, or has been resized
      real.set_data_ptr(charged(twin.set_data_ptr(DataPtr(twin.mutable_data(), kCPU)), twin.nbytes()));
      real.set_nbytes(twin.nbytes());
    }
    return real;
  }

  IValue lower(const IValue& value) {
    if (value.isDevice()) return target = value.toDevice(), Device(kCPU);
    if (value.isStorage() && value.toStorage().device().is_cuda()) return to_host(value.toStorage());
    if (value.isList()) return each(value, &Call::lower);
    if (!value.isTensor() || !value.toTensor().defined()) return value;
    const Tensor& real = value.toTensor();
    if (!real.is_cuda()) return host.emplace_back(real);
    return tensors.emplace_back(real, over(to_host(real.storage()), real, DispatchKey::CPU)).second;
  }

  IValue lift(const IValue& value) {
    if (value.isList()) return each(value, &Call::lift);
    if (!value.isTensor() || !value.toTensor().defined()) return value;
    const Tensor& result = value.toTensor();
    for (auto& [real, twin] : tensors)
      if (twin.is_same(result)) return real;
    bool stays = std::ranges::any_of(host, [&](auto& given) { return given.is_same(result); });
    return stays || (target && target->is_cpu()) ? result : over(to_device(result.storage()), result, DispatchKey::CUDA);
  }

  IValue each(const IValue& list, IValue (Call::*convert)(const IValue&)) {
    impl::GenericList converted(list.toList().elementType());
    for (const IValue& item : list.toListRef()) converted.push_back((this->*convert)(item));
    return converted;
  }

  void take_over_changes() {  // as of resize_, set_ and out=
    for (auto& [real, twin] : tensors) {
      auto* impl = real.unsafeGetTensorImpl();
      Storage storage = to_device(twin.storage());
      if (!storage.is_alias_of(real.storage())) impl->set_storage_keep_dtype(storage);
      if (real.sizes() != twin.sizes() || real.strides() != twin.strides() ||
          real.storage_offset() != twin.storage_offset())
        impl->set_sizes_and_strides(twin.sizes(), twin.strides(), twin.storage_offset());
    }
  }
};

bool among(const std::string& name, std::initializer_list<const char*> names) {
  return std::ranges::find(names, name) != names.end();
}

// What the host would do on a real GPU: "launch", "copy" without waiting, "wait", or nothing.
std::string effect(const FunctionSchema& schema, const std::string& name, const Call& call, Stack& arguments) {
  if (among(name, {"copy_", "_to_copy"}) && (!call.host.empty() || (call.target && call.target->is_cpu()))) {
    bool is_queued = arguments[*schema.argumentIndexWithName("non_blocking")].toBool();
    return is_queued && (call.host.empty() || is_pinned(call.host[0].storage().data())) ? "copy" : "wait";
  }
  auto is_mask = [](auto& pair) { return pair.first.scalar_type() == kBool; };
  if (among(name, {"_local_scalar_dense", "equal", "nonzero", "masked_select", "_unique2", "bincount"}) ||
      (name == "index" && (!call.host.empty() || std::any_of(call.tensors.begin() + 1, call.tensors.end(), is_mask))))
    return "wait";
  bool is_view = !schema.is_mutable() && !schema.returns().empty() && schema.returns()[0].alias_info();
  bool is_free = name.find("empty") != name.npos || among(name, {"_unsafe_view", "set_", "resize_", "is_pinned"});
  return is_view || is_free ? "" : "launch";
}

// True if it is a copy that has been left to its stream.
bool keep_in_order(const std::string& name, const std::string& effect, const Call& call, Stack& arguments) {
  if (effect.empty()) return false;
  std::lock_guard lock(books);
  for (const Tensor& tensor : call.host)
    TORCH_CHECK(!within(on_device, tensor.const_data_ptr()), "pretend CUDA: a CPU tensor lies on the device");
  if (state.stream && name == "copy_" && !call.host.empty()) {
    Tensor to = arguments[0].toTensor(), from = arguments[1].toTensor();
    TORCH_CHECK(effect == "copy" && within(pinned, call.host[0].const_data_ptr(), from.nbytes()),
                "pretend CUDA: a copy on a side stream is blocking, or its host memory is not pinned");
    TORCH_CHECK(state.awaited == state.launches, "pretend CUDA: a side stream did not wait for the default one");
    queued.push_back({++state.copies, state.stream, Address(to.data_ptr()), Address(from.data_ptr()), from.nbytes()});
    return true;
  }
  for (auto& [real, _] : call.storages)
    TORCH_CHECK(!is_being_copied(real.data(), real.nbytes(), &Copy::to),
                "pretend CUDA: ", name, " did not wait for a copy into its memory");
  state.launches += !state.stream;
  return false;
}

void run(const OperatorHandle& op, Stack* stack) {
  const FunctionSchema& schema = op.schema();
  std::string name = schema.name().substr(strlen("aten::"));
  TORCH_CHECK(!state.failing || !name.starts_with(state.failing), state.failure);
  for (const IValue& argument : torch::jit::last(*stack, schema.arguments().size()))
    if (argument.isTensor() && argument.toTensor().has_storage() && argument.toTensor().storage().device().is_meta())
      return op.redispatchBoxed(DispatchKeySet(DispatchKey::Meta), stack);  // a view of a fake tensor
  Call call;
  Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
  for (IValue& argument : arguments) argument = call.lower(argument);
  bool may_mix = among(name, {"copy_", "_to_copy", "index", "index_put", "index_put_", "_index_put_impl_"});
  for (const Tensor& tensor : call.host)
    TORCH_CHECK(may_mix || call.target || !tensor.dim(),
                "Expected all tensors to be on the same device, but found cuda:0 and cpu in ", name);
  std::string what = effect(schema, name, call, arguments);
  if (state.log && !what.empty()) std::ofstream(state.log, std::ios::app) << what << " " << name << "\n";
  if (keep_in_order(name, what, call, arguments)) return stack->push_back(call.lift(arguments[0]));
  {
    impl::ExcludeDispatchKeyGuard below(autograd_dispatch_keyset_with_ADInplaceOrView | autocast_dispatch_keyset |
                                        python_ks);
    op.redispatchBoxed(DispatchKeySet(DispatchKey::CPU), &arguments);
  }
  call.take_over_changes();
  for (const IValue& result : arguments) stack->push_back(call.lift(result));
}

struct Guard : impl::NoOpDeviceGuardImpl<kCUDA> {
  Device exchangeDevice(Device) const override { return GPU; }
  Device getDevice() const override { return GPU; }
  Stream getStream(Device) const noexcept override { return Stream(Stream::DEFAULT, GPU); }
  Stream getDefaultStream(Device) const override { return getStream(GPU); }
  Stream exchangeStream(Stream) const noexcept override { return getStream(GPU); }
};
C10_REGISTER_GUARD_IMPL(CUDA, Guard);
}  // namespace

namespace at {
struct CUDAHooks : CUDAHooksInterface {
  CUDAHooks(CUDAHooksArgs) {}
  void init() const override {}
  bool hasCUDA() const override { return true; }
  bool isBuilt() const override { return true; }
  bool hasPrimaryContext(DeviceIndex) const override { return true; }
  bool isPinnedPtr(const void* memory) const override { return ::is_pinned(memory); }
  Allocator* getPinnedMemoryAllocator() const override { return &pinned_memory; }
};
REGISTER_CUDA_HOOKS(CUDAHooks);
}  // namespace at

extern "C" void finish_copies(int64_t stream, int64_t last) {
  std::lock_guard lock(books);
  std::erase_if(queued, [&](Copy& one) {
    return one.stream == stream && one.number <= last && memcpy(const_cast<char*>(one.to), one.from, one.size);
  });
}

extern "C" void pin(Address memory, size_t size) {
  std::lock_guard lock(books);
  pinned[memory] = size;
}

extern "C" void unpin(Address memory) { give_up(pinned, memory); }

extern "C" State* install() {
  SetAllocator(kCUDA, &device_memory);
  static torch::Library library(torch::Library::IMPL, "aten", DispatchKey::CUDA, __FILE__, __LINE__);
  for (const OperatorName& name : Dispatcher::singleton().getAllOpNames()) {
    auto op = Dispatcher::singleton().findSchema(name);
    auto has = [&](DispatchKey key) { return op->hasKernelForDispatchKey(key); };
    if (op && name.name.starts_with("aten::") && !has(DispatchKey::CUDA) &&
        (has(DispatchKey::CPU) || has(DispatchKey::CompositeExplicitAutograd) ||
         has(DispatchKey::CompositeExplicitAutogradNonFunctional)))
      library.impl(toString(name).c_str(), torch::CppFunction::makeFromBoxedFunction<run>());
  }
  return &state;
}
