//! Just enough HTTP for Prometheus: one `GET /metrics` for each TCP connection.

use std::io::{Read, Write};
use std::net::TcpStream;
use std::time::Duration;

use super::peer::is_passing;

const MAX_REQUEST_BYTES: usize = 8 << 10;
const TIMEOUT: Duration = Duration::from_secs(5);

pub(super) struct Scrape {
    pub socket: TcpStream,
    deadline: Duration,
    request: Vec<u8>,
    /// What remains to be sent, once the request is whole.
    pub response: Option<Vec<u8>>,
}

impl Scrape {
    pub fn new(socket: TcpStream, now: Duration) -> Self {
        Self { socket, deadline: now + TIMEOUT, request: Vec::new(), response: None }
    }

    /// Goes as far as it can without waiting; `false` once it is over.
    pub fn advance(&mut self, now: Duration, metrics: impl FnOnce() -> String) -> bool {
        if self.response.is_none() {
            let mut block = [0; 2048];
            match self.socket.read(&mut block) {
                Ok(count @ 1..) => self.request.extend(&block[..count]),
                Err(error) if is_passing(&error) => {}
                _ => return false,
            }
            self.response = respond(&self.request, metrics);
        }
        if let Some(response) = &mut self.response {
            match self.socket.write(response) {
                Ok(count) if count < response.len() => drop(response.drain(..count)),
                Err(error) if is_passing(&error) => {}
                _ => return false,
            }
        }
        now < self.deadline
    }
}

fn respond(request: &[u8], metrics: impl FnOnce() -> String) -> Option<Vec<u8>> {
    let text = String::from_utf8_lossy(request);
    let mut words = text.split([' ', '?']);
    let (status, body) = match (words.next(), words.next()) {
        _ if request.len() > MAX_REQUEST_BYTES => ("431 Request Too Large", String::new()),
        _ if !text.contains("\n\r\n") && !text.contains("\n\n") => return None,
        (Some("GET"), Some("/metrics")) => ("200 OK", metrics()),
        _ => ("404 Not Found", "There is only GET /metrics.\n".into()),
    };
    let response = format!(
        "HTTP/1.1 {status}\r\nContent-Type: text/plain; version=0.0.4\r\nContent-Length: {}\r\n\
         Connection: close\r\n\r\n{body}",
        body.len()
    );
    Some(response.into())
}
