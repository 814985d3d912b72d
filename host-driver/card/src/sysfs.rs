//! Finds cards among the PCI devices, and maps their registers.

use std::fmt;
use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};
use std::str::FromStr;
use std::time::Duration;

use dpu_abi::shell::{self, BAR_BYTES, MAX_PORTS, Port};

use super::bar::Bar;
use super::lock::{Lock, TURN_PATIENCE};
use super::{Card, CardError, Result};

/// The bit of the PCI command register that makes a device answer in its BARs.
const MEMORY_DECODING: u16 = 1 << 1;
/// It lets a device sleep, with its BARs off, while no program has that open.
const VFIO: &str = "vfio-pci";

/// A PCI address.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Address {
    domain: u32,
    bus: u32,
    device: u32,
    function: u32,
}

impl FromStr for Address {
    type Err = &'static str;

    /// As `lspci` prints it, with or without the domain.
    fn from_str(text: &str) -> Result<Self, Self::Err> {
        let number = |digits: &str, limit: u32| {
            let is_plain = digits.bytes().all(|digit| digit.is_ascii_hexdigit());
            u32::from_str_radix(digits, 16).ok().filter(|&number| is_plain && number <= limit)
        };
        let parse = || {
            let (rest, function) = text.trim().split_once('.')?;
            let (rest, device) = rest.rsplit_once(':')?;
            let (domain, bus) = rest.split_once(':').unwrap_or(("0", rest));
            let (domain, bus) = (number(domain, u32::MAX)?, number(bus, 0xff)?);
            Some(Self {
                domain,
                bus,
                device: number(device, 0x1f)?,
                function: number(function, 7)?,
            })
        };
        parse().ok_or("expected a PCI address such as 0000:3b:00.0")
    }
}

impl fmt::Display for Address {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { domain, bus, device, function } = self;
        write!(f, "{domain:04x}:{bus:02x}:{device:02x}.{function:x}")
    }
}

/// Where the kernel's `/sys` is.
#[derive(Clone, Debug)]
pub struct Sysfs(pub PathBuf);

/// A PCI function with a shell's IDs. It stands for the port of its number.
#[derive(Clone, Debug)]
pub struct Device {
    pub address: Address,
    /// The PCI device ID.
    pub id: u16,
    pub port: Port,
    /// The kernel driver that is bound to it, and the network interfaces that this has made.
    pub driver: Option<String>,
    pub interfaces: Vec<String>,
    folder: PathBuf,
    sysfs: Sysfs,
}

/// Whom a process keeps off a card. A command takes several accesses, so two processes must never
/// give the same one.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Role {
    /// Gives the agent's commands. A second agent is refused.
    Agent,
    /// Gives the debug commands, beside an agent. The tools of all ports wait for their turns.
    Tool,
    /// Both at once.
    Sole,
}

impl Sysfs {
    /// Every port of every card, in the order of their addresses. No card is touched.
    pub fn devices(&self) -> Result<Vec<Device>> {
        let folder = self.0.join("bus/pci/devices");
        let names = match names_in(&folder) {
            // A machine may have no PCI bus.
            Err(error) if error.kind() == io::ErrorKind::NotFound && self.0.is_dir() => Vec::new(),
            names => names.map_err(CardError::file(&folder))?,
        };
        let mut devices: Vec<_> = names
            .iter()
            .flat_map(|name| self.device(name.parse().ok()?, folder.join(name)))
            .collect();
        devices.sort_by_key(|device| device.address);
        Ok(devices)
    }

    /// The port at `address`, or else port 0 of the only card.
    pub fn find(&self, address: Option<Address>) -> Result<Device> {
        let mut devices = self.devices()?;
        devices.retain(|it| address.map_or(it.port == Port(0), |wanted| it.address == wanted));
        match devices.len() {
            0 => Err(address.map_or(CardError::NoCard, CardError::NotACard)),
            1 => Ok(devices.remove(0)),
            count => Err(CardError::SeveralCards(count)),
        }
    }

    fn device(&self, address: Address, folder: PathBuf) -> Option<Device> {
        let number = |name: &str| {
            let text = fs::read_to_string(folder.join(name)).ok()?;
            u16::from_str_radix(text.trim().trim_start_matches("0x"), 16).ok()
        };
        number("vendor").filter(|&vendor| vendor == shell::VENDOR)?;
        let id = number("device")?;
        let port = Port(shell::function_of(id).filter(|&function| function < MAX_PORTS)?);
        let driver = fs::read_link(folder.join("driver")).ok();
        let driver = driver.and_then(|it| Some(it.file_name()?.to_string_lossy().into_owned()));
        let interfaces = names_in(&folder.join("net")).unwrap_or_default();
        Some(Device { address, id, port, driver, interfaces, folder, sysfs: self.clone() })
    }

    /// The file lists every mode, with the present one in brackets.
    fn is_locked_down(&self) -> bool {
        let modes = fs::read_to_string(self.0.join("kernel/security/lockdown"));
        modes.is_ok_and(|modes| modes.contains('[') && !modes.contains("[none]"))
    }
}

impl Device {
    /// Maps the registers, and checks that they are those of a node that this driver knows.
    pub fn open(&self, role: Role) -> Result<Card<'static>> {
        let path = self.folder.join("resource2");
        let file = match File::options().read(true).write(true).open(&path) {
            Err(error) if error.kind() == io::ErrorKind::NotFound => Err(CardError::BarSize(0)),
            file => file.map_err(CardError::file(&path)),
        }?;
        if self.sysfs.is_locked_down() {
            return Err(CardError::Lockdown);
        }
        let size = file.metadata().map_err(CardError::file(&path))?.len();
        if size < BAR_BYTES.into() {
            return Err(CardError::BarSize(size));
        }
        self.enable_memory()?;
        let turn = self.wait_for_turn()?;
        let ownership = (role != Role::Tool).then(|| self.own()).transpose()?;
        let bar = Bar::map(&file, turn, ownership).map_err(|it| self.explain_refusal(&path, it));
        let mut card = Card::open(bar?, self.port)?;
        if role == Role::Agent {
            card.bus.end_turn()?;
        }
        Ok(card)
    }

    /// Every port of its card, itself included. They share one shell.
    pub fn ports(&self) -> Result<Vec<Device>> {
        let card_of = |device: &Device| Address { function: 0, ..device.address };
        let mut devices = self.sysfs.devices()?;
        devices.retain(|device| card_of(device) == card_of(self));
        Ok(devices)
    }

    /// Without a driver, nobody may have told the card to answer in its BARs.
    fn enable_memory(&self) -> Result<()> {
        let (path, mut header) = (self.folder.join("config"), [0; 6]);
        let read = File::open(&path).and_then(|mut file| file.read_exact(&mut header));
        read.map_err(CardError::file(&path))?;
        if header == [0xff; 6] {
            return Err(CardError::AllOnes);
        }
        if u16::from_le_bytes([header[4], header[5]]) & MEMORY_DECODING != 0 {
            return Ok(());
        }
        let path = self.folder.join("enable");
        match self.driver.as_deref() {
            None => fs::write(&path, "1").map_err(CardError::file(&path)),
            Some(VFIO) => Err(CardError::Vfio),
            // The driver turned it on, so the card has lost its configuration since.
            Some(_) => Err(CardError::AllOnes),
        }
    }

    fn wait_for_turn(&self) -> Result<Lock> {
        let path = self.ports()?.first().unwrap_or(self).folder.join("resource0");
        let lock = Lock::open(path, "another `dpu card` command")?;
        lock.take(TURN_PATIENCE).map(|()| lock)
    }

    fn own(&self) -> Result<Lock> {
        let lock = Lock::open(self.folder.join("resource2"), "an agent or a self-test")?;
        lock.take(Duration::ZERO).map(|()| lock)
    }

    /// Why the kernel would not map a file that it let us open.
    fn explain_refusal(&self, path: &Path, cause: io::Error) -> CardError {
        match (cause.kind(), &self.driver) {
            (io::ErrorKind::PermissionDenied, _) => CardError::Lockdown,
            (io::ErrorKind::InvalidInput, Some(driver)) => CardError::HeldByDriver(driver.clone()),
            _ => CardError::File { path: path.into(), cause },
        }
    }
}

fn names_in(folder: &Path) -> io::Result<Vec<String>> {
    let entries = fs::read_dir(folder)?;
    entries.map(|entry| Ok(entry?.file_name().to_string_lossy().into_owned())).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn addresses_are_read_as_lspci_prints_them() {
        for text in ["0000:3b:00.1", "3B:00.1", " 0:3b:0.1\n"] {
            assert_eq!(text.parse::<Address>().unwrap().to_string(), "0000:3b:00.1");
        }
        for text in ["", "3b", "3b:00", "3b:20.0", "3b:00.8", "+3b:00.0", "../3b:00.0", "0:0:0:0.0"]
        {
            assert!(text.parse::<Address>().is_err(), "{text}");
        }
    }

    #[test]
    fn a_refused_mapping_names_lockdown_or_the_driver() {
        const EPERM: i32 = 1;
        const EINVAL: i32 = 22;
        let explain = |driver: Option<&str>, errno| {
            let device = Device {
                address: "3b:00.0".parse().unwrap(),
                id: 0x903f,
                port: Port(0),
                driver: driver.map(str::to_owned),
                interfaces: Vec::new(),
                folder: PathBuf::new(),
                sysfs: Sysfs(PathBuf::new()),
            };
            device.explain_refusal(&device.folder, io::Error::from_raw_os_error(errno)).code()
        };
        assert_eq!(explain(None, EPERM), "lockdown");
        assert_eq!(explain(Some("onic"), EINVAL), "held_by_driver");
        assert_eq!(explain(None, EINVAL), "other");
    }
}
