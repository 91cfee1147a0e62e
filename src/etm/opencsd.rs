//! OpenCSD's C interface, as far as one unit's unframed trace needs it.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::fmt::{self, Display};
use std::ptr::{null, null_mut};
use std::sync::{Mutex, MutexGuard, PoisonError};

use anyhow::{Result, ensure};
// It builds and links the library. Its own bindings have whole structs, where we need their beginnings.
use opencsd_sys as _;

use super::items::{Client, Element, Packet};
use super::{Depth, TraceUnit};

type Handle = *mut c_void;

/// What the callbacks are given: the place where [`Tree::send`] points at its `&mut dyn Client`.
type Context = *mut *mut c_void;

unsafe extern "C" {
    safe fn ocsd_create_dcd_tree(source: c_int, flags: u32) -> Handle;
    fn ocsd_destroy_dcd_tree(tree: Handle);
    fn ocsd_dt_create_decoder(
        tree: Handle,
        name: *const c_char,
        flags: c_int,
        config: &[u32; 13],
        id: &mut u8,
    ) -> c_int;
    fn ocsd_dt_attach_packet_callback(
        tree: Handle,
        id: u8,
        kind: c_int,
        callback: unsafe extern "C" fn(Context, c_int, u32, *const Packet, u32, *const u8),
        context: Context,
    ) -> c_int;
    fn ocsd_dt_set_gen_elem_outfn(
        tree: Handle,
        callback: unsafe extern "C" fn(Context, u32, u8, *const Element) -> c_int,
        context: Context,
    ) -> c_int;
    fn ocsd_dt_add_callback_mem_acc(
        tree: Handle,
        first: u64,
        last: u64,
        spaces: c_int,
        callback: unsafe extern "C" fn(Context, u64, c_int, u32, *mut u8) -> u32,
        context: Context,
    ) -> c_int;
    fn ocsd_dt_process_data(
        tree: Handle,
        operation: c_int,
        index: u32,
        len: u32,
        bytes: *const u8,
        used: &mut u32,
    ) -> c_int;
    fn ocsd_pkt_str(protocol: c_int, packet: *const Packet, text: *mut u8, size: c_int) -> c_int;
    fn ocsd_gen_elem_str(element: *const Element, text: *mut u8, size: c_int) -> c_int;
}

const DATA: c_int = 0;
const RESET: c_int = 3;

/// The library keeps its list of trees, and its last error, in globals.
fn lock_library() -> MutexGuard<'static, ()> {
    static LOCK: Mutex<()> = Mutex::new(());
    LOCK.lock().unwrap_or_else(PoisonError::into_inner)
}

/// Fails if traces cannot be decoded.
pub fn check_decoder() -> Result<()> {
    Ok(())
}

/// The decoder of one unit. Units cannot share a tree, as it caches code by address alone.
pub struct Tree {
    handle: Handle,
    client: Context,
}

impl Tree {
    pub fn new(unit: &TraceUnit, depth: Depth) -> Result<Tree> {
        const SINGLE_SOURCE: c_int = 1;
        const PACKETS: c_int = 1;
        const PACKETS_AND_ELEMENTS: c_int = 2;
        const MONITOR: c_int = 1;
        const ALL_SPACES: c_int = 0x1f;
        const AARCH64: u32 = 0x864;
        const CORTEX_A: u32 = 3;
        let TraceUnit { idr0, idr1, idr2, idr8, configr, traceidr, .. } = *unit;
        // OpenCSD gives the packets of an "ETE" decoder to no C callback. It is the same decoder
        // as this one, but for taking the version from another register.
        let idr1 = unit.devarch.map_or(idr1, |it| (it >> 12 & 0xf) << 8 | (it >> 16 & 0xf) << 4);
        // The zeros are TRCIDR9 to TRCIDR13, which describe the tracing of data.
        let config = [idr0, idr1, idr2, idr8, 0, 0, 0, 0, 0, configr, traceidr, AARCH64, CORTEX_A];
        let flags = if depth == Depth::Elements { PACKETS_AND_ELEMENTS } else { PACKETS };

        let lock = lock_library();
        let handle = ocsd_create_dcd_tree(SINGLE_SOURCE, 0);
        ensure!(!handle.is_null(), "OpenCSD cannot make a decoder");
        let (tree, mut id) = (Tree { handle, client: Box::into_raw(Box::new(null_mut())) }, 0);
        let context = tree.client;
        // SAFETY: `config` is an `ocsd_etmv4_cfg`, the callbacks have the signatures
        // that the header gives, and `context` outlives the tree.
        let is_made = unsafe {
            ocsd_dt_create_decoder(handle, c"ETMV4I".as_ptr(), flags, &config, &mut id) == 0
                && ocsd_dt_attach_packet_callback(handle, id, MONITOR, on_packet, context) == 0
                && ocsd_dt_set_gen_elem_outfn(handle, on_element, context) == 0
                && ocsd_dt_add_callback_mem_acc(handle, 0, !0, ALL_SPACES, on_read, context) == 0
        };
        drop(lock);
        ensure!(is_made, "OpenCSD refuses the trace unit of cpu {}", unit.cpu);
        Ok(tree)
    }

    /// Forgets everything, and waits for the trace to synchronise.
    pub fn reset(&mut self, client: &mut dyn Client) {
        let _cannot_fail = self.send(RESET, 0, &[], client);
    }

    /// Decodes `bytes`, which descriptions say are at `index`. An error tells how many were used
    /// up, and calls for a reset.
    pub fn feed(&mut self, index: u32, bytes: &[u8], client: &mut dyn Client) -> Result<(), usize> {
        self.send(DATA, index, bytes, client)
    }

    fn send(
        &mut self,
        operation: c_int,
        index: u32,
        bytes: &[u8],
        mut client: &mut dyn Client,
    ) -> Result<(), usize> {
        const FIRST_ERROR: c_int = 2;
        let (len, mut used) = (bytes.len().min(u32::MAX as usize) as u32, 0);
        let start = if bytes.is_empty() { null() } else { bytes.as_ptr() };
        let _lock = lock_library();
        // SAFETY: the library reads `len` bytes, and calls back only before it returns.
        let response = unsafe {
            *self.client = (&raw mut client).cast();
            ocsd_dt_process_data(self.handle, operation, index, len, start, &mut used)
        };
        if response < FIRST_ERROR && used as usize == bytes.len() { Ok(()) } else { Err(used as _) }
    }
}

impl Drop for Tree {
    fn drop(&mut self) {
        let _lock = lock_library();
        // SAFETY: both were made in `new`, and nothing calls back once the tree is gone.
        unsafe {
            ocsd_destroy_dcd_tree(self.handle);
            drop(Box::from_raw(self.client));
        }
    }
}

/// # Safety
/// [`Tree::send`] must be running.
unsafe fn client<'a>(context: Context) -> &'a mut dyn Client {
    // SAFETY: `send` has left a pointer to its client there, and does not use the client itself.
    unsafe { &mut **(*context).cast::<&mut dyn Client>() }
}

unsafe extern "C" fn on_packet(
    context: Context,
    operation: c_int,
    index: u32,
    packet: *const Packet,
    len: u32,
    bytes: *const u8,
) {
    const ETM4: c_int = 2;
    if operation != DATA || packet.is_null() || bytes.is_null() {
        return;
    }
    // SAFETY: the library passes a whole packet and its `len` bytes, from within `send`.
    unsafe {
        let describe = |text, size| ocsd_pkt_str(ETM4, packet, text, size);
        let bytes = Some(std::slice::from_raw_parts(bytes, len as usize));
        client(context).packet(index, &*packet, &Text { bytes, describe });
    }
}

unsafe extern "C" fn on_element(
    context: Context,
    index: u32,
    _id: u8,
    element: *const Element,
) -> c_int {
    const CONTINUE: c_int = 0;
    // SAFETY: the library passes a whole element, from within `send`.
    unsafe {
        let describe = |text, size| ocsd_gen_elem_str(element, text, size);
        client(context).element(index, &*element, &Text { bytes: None, describe });
    }
    CONTINUE
}

unsafe extern "C" fn on_read(
    context: Context,
    address: u64,
    _: c_int,
    len: u32,
    to: *mut u8,
) -> u32 {
    // SAFETY: the library passes room for `len` bytes, from within `send`.
    unsafe {
        to.write_bytes(0, len as usize);
        client(context).read_code(address, std::slice::from_raw_parts_mut(to, len as usize)) as u32
    }
}

/// A description that is made only if it is printed.
struct Text<'a, F> {
    bytes: Option<&'a [u8]>,
    describe: F,
}

impl<F: Fn(*mut u8, c_int) -> c_int> Display for Text<'_, F> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        if let Some(bytes) = self.bytes {
            f.write_str("[")?;
            bytes.iter().try_for_each(|byte| write!(f, "{byte:#04x} "))?;
            f.write_str("];\t")?;
        }
        let mut text = [0; 1024];
        (self.describe)(text.as_mut_ptr(), text.len() as c_int);
        f.write_str(&CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy())
    }
}
