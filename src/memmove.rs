//! `memcpy` and `memmove` for the static x86_64 program.
//!
//! musl's use `rep movs`, whose start costs more than the short copies that text and records are
//! made of: with them `dump` takes nearly three times as long. This is assembly
//! because the compiler may turn a copying loop into a call of these very functions.

use std::arch::naked_asm;
use std::ffi::c_void;

/// Each range of lengths copies a first and a last piece, which may overlap, and reads a piece
/// before anything can overwrite it.
///
/// # Safety
/// `from` must be readable, and `to` writable, for `len` bytes.
#[unsafe(naked)]
#[cfg_attr(target_env = "musl", unsafe(no_mangle))]
unsafe extern "C" fn memmove(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void {
    naked_asm!(
        "mov rax, rdi",
        "cmp rdx, 16; jae 5f",
        "cmp edx, 8; jae 4f",
        "cmp edx, 4; jae 3f",
        "test edx, edx; jz 2f",
        // 1 to 3 bytes: the first, the last and the middle one.
        "movzx ecx, byte ptr [rsi]; movzx r8d, byte ptr [rsi + rdx - 1]",
        "mov r9d, edx; shr r9d, 1; movzx esi, byte ptr [rsi + r9]",
        "mov [rdi], cl; mov [rdi + rdx - 1], r8b; mov [rdi + r9], sil",
        "2: ret",
        // 4 to 7.
        "3: mov ecx, [rsi]; mov esi, [rsi + rdx - 4]",
        "mov [rdi], ecx; mov [rdi + rdx - 4], esi; ret",
        // 8 to 15.
        "4: mov rcx, [rsi]; mov rsi, [rsi + rdx - 8]",
        "mov [rdi], rcx; mov [rdi + rdx - 8], rsi; ret",
        // 16 to 32.
        "5: cmp rdx, 32; ja 6f",
        "movups xmm0, [rsi]; movups xmm1, [rsi + rdx - 16]",
        "movups [rdi], xmm0; movups [rdi + rdx - 16], xmm1; ret",
        // More: upwards, unless `to` begins inside the source.
        "6: mov rcx, rdi; sub rcx, rsi; cmp rcx, rdx; jb 8f",
        "sub rdx, 32; movups xmm2, [rsi + rdx]; movups xmm3, [rsi + rdx + 16]",
        "xor ecx, ecx",
        "7: movups xmm0, [rsi + rcx]; movups xmm1, [rsi + rcx + 16]",
        "movups [rdi + rcx], xmm0; movups [rdi + rcx + 16], xmm1",
        "add rcx, 32; cmp rcx, rdx; jb 7b",
        "movups [rdi + rdx], xmm2; movups [rdi + rdx + 16], xmm3; ret",
        // Downwards.
        "8: movups xmm2, [rsi]; movups xmm3, [rsi + 16]",
        "9: sub rdx, 32; movups xmm0, [rsi + rdx]; movups xmm1, [rsi + rdx + 16]",
        "movups [rdi + rdx], xmm0; movups [rdi + rdx + 16], xmm1",
        "cmp rdx, 32; ja 9b",
        "movups [rdi], xmm2; movups [rdi + 16], xmm3; ret",
    )
}

/// # Safety
/// As for [`memmove`].
#[unsafe(naked)]
#[cfg_attr(target_env = "musl", unsafe(no_mangle))]
unsafe extern "C" fn memcpy(to: *mut c_void, from: *const c_void, len: usize) -> *mut c_void {
    naked_asm!("jmp {}", sym memmove)
}

#[cfg(test)]
mod tests {
    #[test]
    fn every_length_is_copied_at_every_overlap_and_nothing_else_changes() {
        const FROM: usize = 140;
        let before: Vec<u8> = (0..420).map(|at| (at % 251) as u8).collect();
        for len in 0..=130 {
            for to in 0..=2 * FROM {
                let mut expected = before.clone();
                (0..len).for_each(|at| expected[to + at] = before[FROM + at]);
                let mut bytes = before.clone();
                let base = bytes.as_mut_ptr();
                let target = base.wrapping_add(to).cast();
                // SAFETY: both ranges end within `bytes`.
                assert_eq!(unsafe { super::memcpy(target, base.add(FROM).cast(), len) }, target);
                assert_eq!(bytes, expected, "{len} bytes from {FROM} to {to}");
            }
        }
    }
}
