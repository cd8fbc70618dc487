// The real header is empty for any compiler but nvcc. Host code needs only the names in signatures.
#pragma once

namespace cooperative_groups {
class thread_group {};
class thread_block : public thread_group {};
class grid_group : public thread_group {};
class cluster_group : public thread_group {};
class coalesced_group : public thread_group {};
template <unsigned Size, class Parent = void>
class thread_block_tile : public thread_group {};
}  // namespace cooperative_groups
