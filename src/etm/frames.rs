//! CoreSight's frames, which interleave the bytes of several trace units.
//!
//! Of a frame's 16 bytes, the odd ones are data. An even one is a new unit's id if its lowest bit
//! is set, and otherwise data. The last byte has a bit for each even one: the data's true lowest
//! bit, or whether the id takes effect only after the next byte.

pub type Frame = [u8; 16];

/// The other ids mark padding and the like.
pub const UNIT_IDS: std::ops::Range<u8> = 1..0x70;

/// What the kernel writes where a buffer has wrapped, and trace is missing.
pub const BARRIER: Frame = *b"\xff\xff\xff\x7f\xff\xff\xff\x7f\xff\xff\xff\x7f\xff\xff\xff\x7f";

/// Calls `take` with each run of one unit's bytes: the id, where in `frame` it begins, and the
/// bytes. `id` is the one in force, from frame to frame.
pub fn unpack(frame: &Frame, id: &mut u8, mut take: impl FnMut(u8, usize, &[u8])) {
    let (mut run, mut start) = (Run::default(), 0);
    for at in (0..15).step_by(2) {
        let extra = frame[15] >> (at / 2) & 1;
        let mut next = (at < 14).then(|| frame[at + 1]);
        if frame[at] & 1 == 0 {
            run.extend(Some(frame[at] | extra));
        } else if frame[at] >> 1 != *id {
            run.extend(next.take_if(|_| extra == 1));
            if run.len > 0 {
                take(*id, start, &run.bytes[..run.len]);
                (run.len, start) = (0, at);
            }
            *id = frame[at] >> 1;
        }
        run.extend(next);
    }
    if run.len > 0 {
        take(*id, start, &run.bytes[..run.len]);
    }
}

#[derive(Default)]
struct Run {
    bytes: Frame,
    len: usize,
}

impl Run {
    fn extend(&mut self, byte: Option<u8>) {
        self.bytes[self.len] = byte.unwrap_or(0);
        self.len += usize::from(byte.is_some());
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn ids_change_at_once_or_a_byte_later() {
        let frame = [2, 3, 0x21, 4, 4, 6, 0x25, 7, 8, 9, 0x25, 10, 10, 12, 0x21, 0b0100_1100];
        let (mut id, mut runs) = (5, Vec::new());
        unpack(&frame, &mut id, |id, at, bytes| runs.push((id, at, bytes.to_vec())));
        let expected =
            [(5, 0, vec![2, 3]), (0x10, 2, vec![4, 5, 6, 7]), (0x12, 6, vec![8, 9, 10, 11, 12])];
        assert_eq!((&runs[..], id), (&expected[..], 0x10));
    }
}
