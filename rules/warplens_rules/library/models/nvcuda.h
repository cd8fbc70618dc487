// The types of WMMA. Its functions are primitives, in tensor_cores/wmma.py.

namespace nvcuda {
namespace wmma {

struct matrix_a {};
struct matrix_b {};
struct accumulator {};
struct row_major {};
struct col_major {};
enum layout_t { mem_row_major, mem_col_major };

namespace precision {
struct tf32 {};
}

namespace model {

template <class T> struct Stored { using type = T; };
template <> struct Stored<precision::tf32> { using type = float; };

template <class T> struct Tag { static constexpr char value = 0; };
template <> struct Tag<matrix_a> { static constexpr char value = 'a'; };
template <> struct Tag<matrix_b> { static constexpr char value = 'b'; };
template <> struct Tag<__half> { static constexpr char value = 'h'; };

// An operand of halves holds each of them more than once.
constexpr int count(char use, char element, int m, int n, int k)
{
    return use && element ? 16 : (use == 'a' ? m * k : use == 'b' ? k * n : m * n) / 32;
}

}

template <class Use, int M, int N, int K, class T, class Layout = void> struct fragment {
    using element_type = typename model::Stored<T>::type;
    using storage_element_type = element_type;
    static constexpr int num_elements = model::count(model::Tag<Use>::value, model::Tag<T>::value, M, N, K);
    static constexpr int num_storage_elements = num_elements;

    element_type x[num_elements];
};

}
}
