// The vector arithmetic of the CUDA samples' header, for projects that take it from an install.
// headers: helper_math.h cutil_math.h
// sides: host device

#define BOTH __host__ __device__ inline

// `F(axis, ...)` for each axis.
#define AXES2(F, ...) F(x, __VA_ARGS__), F(y, __VA_ARGS__)
#define AXES3(F, ...) AXES2(F, __VA_ARGS__), F(z, __VA_ARGS__)
#define AXES4(F, ...) AXES3(F, __VA_ARGS__), F(w, __VA_ARGS__)
#define PAIR(c, op) a.c op b.c
#define RIGHT(c, op) a.c op b
#define LEFT(c, op) a op b.c
#define ONE(c, f) f(a.c)
#define TWO(c, f) f(a.c, b.c)
#define SAME(c, value) value

#define OPERATOR(V, T, AXES, op, assign)                                 \
    BOTH V operator op(V a, V b) { return make_##V(AXES(PAIR, op)); }    \
    BOTH V operator op(V a, T b) { return make_##V(AXES(RIGHT, op)); }   \
    BOTH V operator op(T a, V b) { return make_##V(AXES(LEFT, op)); }    \
    BOTH void operator assign(V &a, V b) { a = a op b; }                 \
    BOTH void operator assign(V &a, T b) { a = a op b; }

#define VECTOR(V, T, AXES, least, greatest, products)                             \
    OPERATOR(V, T, AXES, +, +=)                                                   \
    OPERATOR(V, T, AXES, -, -=)                                                   \
    OPERATOR(V, T, AXES, *, *=)                                                   \
    BOTH V make_##V(T a) { return V{AXES(SAME, a)}; }                             \
    BOTH V operator-(V a) { return make_##V(AXES(ONE, -)); }                      \
    BOTH V least(V a, V b) { return make_##V(AXES(TWO, least)); }                 \
    BOTH V greatest(V a, V b) { return make_##V(AXES(TWO, greatest)); }           \
    BOTH V clamp(V v, V a, V b) { return greatest(a, least(v, b)); }              \
    BOTH V clamp(V v, T a, T b) { return clamp(v, make_##V(a), make_##V(b)); }    \
    BOTH T dot(V a, V b) { return products; }

#define VECTORS(N, AXES, products)                                                           \
    VECTOR(float##N, float, AXES, fminf, fmaxf, products)                                    \
    VECTOR(int##N, int, AXES, min, max, products)                                            \
    VECTOR(uint##N, unsigned, AXES, min, max, products)                                      \
    OPERATOR(float##N, float, AXES, /, /=)                                                   \
    BOTH float##N make_float##N(int##N a) { return make_float##N(AXES(ONE, +)); }            \
    BOTH float##N make_float##N(uint##N a) { return make_float##N(AXES(ONE, +)); }           \
    BOTH int##N make_int##N(float##N a) { return make_int##N(AXES(ONE, +)); }                \
    BOTH int##N make_int##N(uint##N a) { return make_int##N(AXES(ONE, +)); }                 \
    BOTH uint##N make_uint##N(int##N a) { return make_uint##N(AXES(ONE, +)); }               \
    BOTH int##N abs(int##N a) { return make_int##N(AXES(ONE, abs)); }                        \
    BOTH float##N fabs(float##N a) { return make_float##N(AXES(ONE, fabs)); }                \
    BOTH float##N floorf(float##N a) { return make_float##N(AXES(ONE, floorf)); }            \
    BOTH float##N fracf(float##N a) { return a - floorf(a); }                                \
    BOTH float##N fmodf(float##N a, float##N b) { return make_float##N(AXES(TWO, fmodf)); }  \
    BOTH float##N lerp(float##N a, float##N b, float t) { return a + t * (b - a); }          \
    BOTH float length(float##N a) { return sqrtf(dot(a, a)); }                               \
    BOTH float##N normalize(float##N a) { return a * rsqrtf(dot(a, a)); }

VECTORS(2, AXES2, a.x * b.x + a.y * b.y)
VECTORS(3, AXES3, a.x * b.x + a.y * b.y + a.z * b.z)
VECTORS(4, AXES4, a.x * b.x + a.y * b.y + a.z * b.z + a.w * b.w)

#define RESIZE(V, T)                                                             \
    BOTH V##2 make_##V##2(V##3 a) { return V##2{a.x, a.y}; }                     \
    BOTH V##3 make_##V##3(V##4 a) { return V##3{a.x, a.y, a.z}; }                \
    BOTH V##3 make_##V##3(V##2 a, T z = 0) { return V##3{a.x, a.y, z}; }         \
    BOTH V##4 make_##V##4(V##3 a, T w = 0) { return V##4{a.x, a.y, a.z, w}; }

RESIZE(float, float)
RESIZE(int, int)
RESIZE(uint, unsigned)

BOTH float clamp(float v, float a, float b) { return fmaxf(a, fminf(v, b)); }
BOTH int clamp(int v, int a, int b) { return max(a, min(v, b)); }
BOTH unsigned clamp(unsigned v, unsigned a, unsigned b) { return max(a, min(v, b)); }
BOTH float lerp(float a, float b, float t) { return a + t * (b - a); }
BOTH float fracf(float a) { return a - floorf(a); }
BOTH float3 reflect(float3 a, float3 normal) { return a - 2.0f * normal * dot(normal, a); }
BOTH float3 cross(float3 a, float3 b) { return float3{a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x}; }

template <class V> BOTH V smoothstep(V from, V to, V at)
{
    V t = clamp((at - from) / (to - from), 0.0f, 1.0f);
    return t * t * (3.0f - 2.0f * t);
}
