//! The ways into the C library's allocator, scudo, jemalloc, tcmalloc and mimalloc. The probes and
//! the preloaded library both go by this list.

/// Calls the macro `$then` with each function, under its signature.
///
/// Those that are `direct` are always followed. Those that are `wrappers` usually call one of them,
/// and are followed only where the allocator itself defines them. One that may throw is given with
/// its twin that does not.
macro_rules! allocator_functions {
    ($then:ident) => {
        $then! {
            direct {
                Malloc: malloc valloc pvalloc mallocx
                    tc_malloc tc_malloc_skip_new_handler tc_valloc tc_pvalloc
                    tc_new_nothrow tc_newarray_nothrow tc_new_aligned_nothrow
                    tc_newarray_aligned_nothrow
                    mi_malloc mi_zalloc mi_malloc_small mi_zalloc_small mi_valloc mi_pvalloc
                    mi_malloc_aligned mi_zalloc_aligned mi_malloc_aligned_at mi_zalloc_aligned_at
                    mi_new_nothrow mi_new_aligned_nothrow;
                Calloc: calloc tc_calloc mi_calloc mi_mallocn mi_calloc_aligned;
                Realloc: realloc rallocx tc_realloc mi_realloc mi_rezalloc mi_realloc_aligned;
                ReallocArray: reallocarray mi_reallocarray mi_reallocn mi_recalloc;
                ResizeInPlace: xallocx;
                Memalign: memalign aligned_alloc tc_memalign mi_memalign mi_aligned_alloc;
                PosixMemalign: posix_memalign tc_posix_memalign mi_posix_memalign;
                Free: free cfree free_sized free_aligned_sized dallocx sdallocx
                    tc_free tc_cfree tc_free_sized tc_delete tc_deletearray tc_delete_sized
                    tc_deletearray_sized tc_delete_nothrow tc_deletearray_nothrow tc_delete_aligned
                    tc_deletearray_aligned tc_delete_sized_aligned tc_deletearray_sized_aligned
                    mi_free mi_cfree mi_free_size mi_free_aligned mi_free_size_aligned;
            }
            wrappers {
                Malloc: _ZnwmRKSt9nothrow_t _ZnamRKSt9nothrow_t _ZnwjRKSt9nothrow_t _ZnajRKSt9nothrow_t
                    _ZnwmSt11align_val_tRKSt9nothrow_t _ZnamSt11align_val_tRKSt9nothrow_t
                    _ZnwjSt11align_val_tRKSt9nothrow_t _ZnajSt11align_val_tRKSt9nothrow_t;
                Strdup: strdup strndup mi_strdup mi_strndup;
                Free: _ZdlPv _ZdaPv _ZdlPvm _ZdaPvm _ZdlPvj _ZdaPvj
                    _ZdlPvRKSt9nothrow_t _ZdaPvRKSt9nothrow_t
                    _ZdlPvSt11align_val_t _ZdaPvSt11align_val_t
                    _ZdlPvmSt11align_val_t _ZdaPvmSt11align_val_t
                    _ZdlPvjSt11align_val_t _ZdaPvjSt11align_val_t
                    _ZdlPvSt11align_val_tRKSt9nothrow_t _ZdaPvSt11align_val_tRKSt9nothrow_t;
            }
            throwing_wrappers {
                _Znwm _ZnwmRKSt9nothrow_t, _Znam _ZnamRKSt9nothrow_t,
                _Znwj _ZnwjRKSt9nothrow_t, _Znaj _ZnajRKSt9nothrow_t,
                _ZnwmSt11align_val_t _ZnwmSt11align_val_tRKSt9nothrow_t,
                _ZnamSt11align_val_t _ZnamSt11align_val_tRKSt9nothrow_t,
                _ZnwjSt11align_val_t _ZnwjSt11align_val_tRKSt9nothrow_t,
                _ZnajSt11align_val_t _ZnajSt11align_val_tRKSt9nothrow_t,
                tc_new tc_new_nothrow, tc_newarray tc_newarray_nothrow,
                tc_new_aligned tc_new_aligned_nothrow,
                tc_newarray_aligned tc_newarray_aligned_nothrow,
                mi_new mi_new_nothrow, mi_new_aligned mi_new_aligned_nothrow
            }
        }
    };
}

/// How a function takes its arguments.
#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Signature {
    /// `(size, ...)`
    Malloc,
    /// `(count, size, ...)`
    Calloc,
    /// `(block, size, ...)`
    Realloc,
    /// `(block, count, size)`
    ReallocArray,
    /// `(block, size, ...)`, which gives the size that the block has now.
    ResizeInPlace,
    /// `(alignment, size)`
    Memalign,
    /// `(&block, alignment, size)`, which gives an error number.
    PosixMemalign,
    /// Gives a string, which fills its block.
    Strdup,
    /// `(block, ...)`
    Free,
}

impl Signature {
    /// The arguments whose product is the size that is asked for.
    pub fn size_factors(self) -> &'static [usize] {
        match self {
            Signature::Malloc => &[0],
            Signature::Calloc => &[0, 1],
            Signature::Realloc | Signature::ResizeInPlace | Signature::Memalign => &[1],
            Signature::ReallocArray => &[1, 2],
            Signature::PosixMemalign => &[2],
            Signature::Strdup | Signature::Free => &[],
        }
    }
}
