//! What the keyboard and the mouse send.

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Key {
    Char(char),
    Up,
    Down,
    Left,
    Right,
    PageUp,
    PageDown,
    Home,
    End,
    Tab,
    BackTab,
    Enter,
    Backspace,
    /// Also the right button.
    Escape,
    /// The left button, at a column and row.
    Click(u16, u16),
    WheelUp,
    WheelDown,
    /// Ctrl-Z. By the time that it is seen we are back, with an empty screen.
    #[cfg(unix)]
    Suspend,
}
