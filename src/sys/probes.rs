//! Kprobes and uprobes: tracepoints that we add to the kernel, and always take out again.

use std::io::ErrorKind;

use anyhow::{Context, Result, anyhow, ensure};

use super::{Setting, tracefs};

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum ProbeKind {
    Kernel,
    User,
}

impl ProbeKind {
    fn word(self) -> &'static str {
        match self {
            ProbeKind::Kernel => "kprobe",
            ProbeKind::User => "uprobe",
        }
    }
}

/// The probes that we added. The kernel keeps a probe that is in use, so drop this after the
/// events that count them.
#[derive(Default)]
pub struct Probes(Vec<(String, Setting)>);

impl Probes {
    /// Adds a probe from its definition in the kernel's syntax, such as `p:name function`.
    pub fn add(&mut self, kind: ProbeKind, definition: &str) -> Result<()> {
        let word = kind.word();
        let (name, line) = with_full_name(kind, definition).with_context(|| {
            let place = if kind == ProbeKind::Kernel { "FUNCTION" } else { "PATH:OFFSET" };
            format!(
                "invalid {word} '{definition}'; write it as 'p:NAME {place}' or 'r:NAME {place}'"
            )
        })?;
        let tracefs = tracefs::locate()?;
        let control = tracefs.join(format!("{word}_events"));
        ensure!(control.exists(), "this kernel was built without {word} events");
        let removal = format!("-:{name}");
        // The kernel would merge the two, and we would then remove both.
        ensure!(
            !tracefs.join("events").join(&name).exists(),
            "the {word} {name} exists already; choose another name, or remove it with \
             `echo '{removal}' >> {}`",
            control.display()
        );
        let setting = Setting::change(&control, &line, &removal).map_err(|error| {
            let advice = match error.kind() {
                ErrorKind::PermissionDenied => "run as root".to_owned(),
                ErrorKind::NotFound => "check that what it probes exists".to_owned(),
                _ => format!("{} may say why", tracefs.join("error_log").display()),
            };
            anyhow!("the kernel refused the {word} '{definition}': {error}; {advice}")
        })?;
        self.0.push((name, setting));
        Ok(())
    }

    /// Like [`Probes::add`], but a name that we have used joins the probe to that event, which must
    /// have the same fields. That needs Linux 5.4.
    pub fn add_to_event(&mut self, kind: ProbeKind, definition: &str) -> Result<()> {
        let joined = with_full_name(kind, definition)
            .and_then(|(name, line)| Some((self.0.iter().find(|it| it.0 == name)?, line)));
        let Some(((_, setting), line)) = joined else { return self.add(kind, definition) };
        let refusal = || format!("the kernel refused the {} '{definition}'", kind.word());
        setting.change_more(&line).with_context(refusal)
    }
}

/// The probe's `group/name`, and its definition with that name spelt out, so that we know for
/// certain what to remove. A nameless probe gets the name that the kernel would give it.
fn with_full_name(kind: ProbeKind, definition: &str) -> Option<(String, String)> {
    let (head, rest) = definition.trim().split_once(' ')?;
    let (action, given) = head.split_once(':').unwrap_or((head, ""));
    let letter = action.chars().next().filter(|letter| matches!(letter, 'p' | 'r'))?;
    let default_group = format!("{}s", kind.word());
    let (group, name) = given.split_once('/').unwrap_or((&default_group, given));
    let place = rest.split_whitespace().next()?;
    let number = |text: &str| match text.strip_prefix("0x") {
        Some(hex) => u64::from_str_radix(hex, 16).ok(),
        None => text.parse().ok(),
    };
    let name = match (name, kind, number(place)) {
        ("", ProbeKind::Kernel, Some(address)) => format!("{letter}_{address:#x}"),
        ("", ProbeKind::Kernel, None) => {
            let (symbol, offset) = place.split_once('+').unwrap_or((place, "0"));
            format!("{letter}_{}_{}", symbol.replace(['.', ':'], "_"), number(offset)?)
        }
        ("", ProbeKind::User, _) => {
            let (path, offset) = place.rsplit_once(':')?;
            let stem = path.rsplit('/').next()?.split(['.', '-', '_']).next()?;
            format!("p_{stem}_{:#x}", number(offset)?)
        }
        (given, ..) => given.to_owned(),
    };
    // A second line would be a second command, which nothing would undo.
    let line = format!("{action}:{group}/{name} {rest}");
    (!line.contains('\n')).then(|| (format!("{group}/{name}"), line))
}

#[cfg(test)]
mod tests {
    use super::ProbeKind::{Kernel, User};
    use super::*;

    #[test]
    fn probes_are_named_as_the_kernel_names_them() {
        for (kind, definition, name) in [
            (Kernel, "p:mine do_sys_open $arg2:string", "kprobes/mine"),
            (Kernel, "r8:group/mine do_sys_open", "group/mine"),
            (Kernel, "r ext4:open.cold+0x10", "kprobes/r_ext4_open_cold_16"),
            (Kernel, "p 0xffff1000", "kprobes/p_0xffff1000"),
            (User, "r /lib/libc.so:4096", "uprobes/p_libc_0x1000"),
        ] {
            assert_eq!(with_full_name(kind, definition).unwrap().0, name);
        }
        assert_eq!(with_full_name(Kernel, "p f %ax").unwrap().1, "p:kprobes/p_f_0 f %ax");
        for bad in ["", "p:mine", "-:mine f", "p /lib/libc.so", "p:a /a:1\np:b /b:1"] {
            assert_eq!(with_full_name(User, bad), None, "{bad}");
        }
    }
}
