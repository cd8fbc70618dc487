// PyTorch's tensors. A `__warplens_tensor` is a handle on what library/host/torch.py keeps of one.
// A method that is not here gives a value, or a tensor on the same device, of which nothing else is known.
// namespaces: at c10 torch
// sides: host device

#pragma once
#include "types.h"

namespace c10 {

// All GPUs count as one. `__warplens_examined` notes that the code has looked where a tensor is.
struct Device {
    DeviceType type_;

    Device(DeviceType type, int = -1) : type_(type) {}
    DeviceType type() const { return __warplens_examined(type_); }
    bool is_cuda() const { return type() == kCUDA; }
    bool is_cpu() const { return type() == kCPU; }
    int index() const { return __warplens_current(type_); }
    bool operator==(const Device &other) const { return type() == other.type(); }
    bool operator!=(const Device &other) const { return type() != other.type(); }
};

struct TensorOptions {
    __warplens_options held_;

    TensorOptions() : held_(__warplens_with()) {}
    template <class... T> TensorOptions(const T &...given) : held_(__warplens_with(given...)) {}
    template <class T> TensorOptions dtype(const T &type) const { return {held_, (ScalarType)type}; }
    template <class T> TensorOptions dtype() const { return {held_, (ScalarType)__warplens_dtype_of<T>()}; }
    ScalarType dtype() const { return __warplens_dtype(held_); }
    template <class T> TensorOptions device(const T &place, int = -1) const { return {held_, __warplens_place(place)}; }
    Device device() const { return Device((DeviceType)__warplens_device(held_)); }
    // The GPU can reach pinned memory.
    TensorOptions pinned_memory(bool) const { return {held_, __warplens_pinned()}; }
    TensorOptions requires_grad(bool) const { return *this; }
    template <class T> TensorOptions layout(const T &) const { return *this; }
    TensorOptions memory_format(MemoryFormat format) const { return {held_, format}; }
};

template <class T> TensorOptions dtype(const T &type) { return TensorOptions().dtype(type); }
template <class T> TensorOptions device(const T &place) { return TensorOptions().device(place); }

struct IntArrayRef {
    __warplens_tensor of_;

    IntArrayRef() : of_(__warplens_shape()) {}
    IntArrayRef(const IntArrayRef &) = default;
    template <class T, class... More>
    IntArrayRef(const T &first, const More &...more) : of_(__warplens_shape(first, more...)) {}
    int64_t operator[](int64_t axis) const { return __warplens_size(of_, axis); }
    int64_t at(int64_t axis) const { return __warplens_size(of_, axis); }
    int64_t front() const { return __warplens_size(of_, 0); }
    int64_t back() const { return __warplens_size(of_, -1); }
    size_t size() const { return __warplens_rank(of_); }
    bool equals(const IntArrayRef &other) const { return __warplens_same_shape(of_, other.of_); }
    bool operator==(const IntArrayRef &other) const { return equals(other); }
    bool operator!=(const IntArrayRef &other) const { return !equals(other); }
};

inline size_t elementSize(ScalarType type) { return __warplens_element_size(type); }

}

namespace at {

struct Tensor {
    __warplens_tensor impl_;

    int64_t size(int64_t axis) const { return __warplens_size(impl_, axis); }
    IntArrayRef sizes() const { return {impl_}; }
    int64_t stride(int64_t axis) const { return __warplens_stride(impl_, axis); }
    int64_t numel() const { return __warplens_count(impl_); }
    int64_t dim() const { return __warplens_rank(impl_); }
    int64_t ndimension() const { return dim(); }

    ScalarType scalar_type() const { return __warplens_dtype(impl_); }
    ScalarType dtype() const { return __warplens_dtype(impl_); }
    int64_t element_size() const { return __warplens_element_size(impl_); }
    size_t nbytes() const { return numel() * element_size(); }
    TensorOptions options() const { return {impl_}; }
    // It stands in for the object that the deprecated `type()` gives.
    const Tensor &type() const { return *this; }
    ScalarType scalarType() const { return __warplens_dtype(impl_); }

    Device device() const { return Device((DeviceType)__warplens_device(impl_)); }
    bool is_cuda() const { return __warplens_examined(__warplens_device(impl_)) == (int)kCUDA; }
    bool is_cpu() const { return __warplens_examined(__warplens_device(impl_)) == (int)kCPU; }
    int get_device() const { return __warplens_current(__warplens_device(impl_)); }

    void *data_ptr() const { return __warplens_data<void>(impl_); }
    template <class T> T *data_ptr() const { return __warplens_data<T>(impl_); }
    template <class T> T *data() const { return __warplens_data<T>(impl_); }
    template <class T = void> T *mutable_data_ptr() const { return __warplens_data<T>(impl_); }
    template <class T = void> const T *const_data_ptr() const { return __warplens_data<T>(impl_); }

    Tensor contiguous(MemoryFormat = MemoryFormat::Contiguous) const { return {__warplens_contiguous(impl_)}; }
    Tensor detach() const { return *this; }
    Tensor clone(MemoryFormat format = MemoryFormat::Preserve) const { return to(format); }
    template <class... T> Tensor to(const T &...target) const
    {
        // Where nothing has to change, it gives the tensor itself.
        __warplens_derived(impl_);
        return {__warplens_like(impl_, __warplens_with(impl_, target...), false)};
    }
    Tensor cuda() const { return to(kCUDA); }
    Tensor cpu() const { return to(kCPU); }
    Tensor toType(ScalarType type) const { return to(type); }
    Tensor type_as(const Tensor &other) const { return to(other); }

    Tensor view(IntArrayRef shape) const { return {__warplens_view(impl_, shape.of_)}; }
    Tensor view(ScalarType) const { return {__warplens_derived(impl_)}; }
    Tensor reshape(IntArrayRef shape) const { return view(shape); }
    Tensor view_as(const Tensor &other) const { return view(other.sizes()); }
    Tensor reshape_as(const Tensor &other) const { return view(other.sizes()); }
    Tensor flatten() const { return view(IntArrayRef(numel())); }
    Tensor permute(IntArrayRef order) const { return {__warplens_permute(impl_, order.of_)}; }
    Tensor transpose(int64_t one, int64_t other) const { return {__warplens_transpose(impl_, one, other)}; }
    Tensor t() const { return permute({1, 0}); }
    const Tensor &resize_(IntArrayRef shape) const { __warplens_resize(impl_, shape.of_); return *this; }
    const Tensor &resize_as_(const Tensor &other) const { return resize_(other.sizes()); }

    Tensor new_empty(IntArrayRef shape, TensorOptions given = {}) const
    {
        return {__warplens_make(shape.of_, __warplens_with(impl_, given), true)};
    }
    Tensor new_zeros(IntArrayRef shape, TensorOptions given = {}) const
    {
        return {__warplens_make(shape.of_, __warplens_with(impl_, given), false)};
    }

    template <class T> Tensor operator[](const T &) const { return {__warplens_derived(impl_)}; }
    template <class T> Tensor operator+(const T &) const { return {__warplens_derived(impl_)}; }
    template <class T> Tensor operator-(const T &) const { return {__warplens_derived(impl_)}; }
    template <class T> Tensor operator*(const T &) const { return {__warplens_derived(impl_)}; }
    template <class T> Tensor operator/(const T &) const { return {__warplens_derived(impl_)}; }
    template <class T> const Tensor &operator+=(const T &) const { __warplens_derived(impl_); return *this; }
    template <class T> const Tensor &operator-=(const T &other) const { return *this += other; }
    template <class T> const Tensor &operator*=(const T &other) const { return *this += other; }
    template <class T> const Tensor &operator/=(const T &other) const { return *this += other; }
};
using TensorBase = Tensor;
using IntList = IntArrayRef;

inline Device device_of(const Tensor &tensor) { return tensor.device(); }

inline Tensor empty(IntArrayRef shape, TensorOptions given = {}) { return {__warplens_make(shape.of_, given, true)}; }
inline Tensor zeros(IntArrayRef shape, TensorOptions given = {}) { return {__warplens_make(shape.of_, given, false)}; }
inline Tensor ones(IntArrayRef shape, TensorOptions given = {}) { return zeros(shape, given); }
inline Tensor rand(IntArrayRef shape, TensorOptions given = {}) { return zeros(shape, given); }
inline Tensor randn(IntArrayRef shape, TensorOptions given = {}) { return zeros(shape, given); }
template <class T> Tensor full(IntArrayRef shape, const T &, TensorOptions given = {})
{
    // With no type given, it takes that of the value.
    return zeros(shape, {(ScalarType)__warplens_dtype_of<void>(), given});
}

template <class... T> Tensor empty_like(const Tensor &model, const T &...given)
{
    return {__warplens_like(model.impl_, __warplens_with(model.impl_, given...), true)};
}
template <class... T> Tensor zeros_like(const Tensor &model, const T &...given)
{
    return {__warplens_like(model.impl_, __warplens_with(model.impl_, given...), false)};
}
template <class... T> Tensor ones_like(const Tensor &model, const T &...given) { return zeros_like(model, given...); }
template <class... T> Tensor rand_like(const Tensor &model, const T &...given) { return zeros_like(model, given...); }
template <class... T> Tensor randn_like(const Tensor &model, const T &...given) { return zeros_like(model, given...); }
template <class V, class... T> Tensor full_like(const Tensor &model, const V &, const T &...given)
{
    return zeros_like(model, given...);
}

}
