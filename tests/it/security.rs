//! The claims of SECURITY.md that need no cluster. See also `real_cluster/tenants`.

use std::io::{self, Write};
use std::net::TcpStream;

use crate::{ETCD_0, ETCD_0_ANSWER, serve_example};

#[test]
fn the_open_routes_name_no_tenant() {
    let server = serve_example(&[]);
    server.udp().expect(ETCD_0, ETCD_0_ANSWER);
    for route in ["/healthz", "/readyz", "/metrics"] {
        let response = server.get(route);
        assert_eq!(response.status, 200, "{route}");
        for private in ["clusters-demo", "etcd-0", "10.128.4.17"] {
            assert!(!response.body.contains(private), "{route} shows {private}");
        }
    }
}

#[test]
fn the_admin_port_takes_no_write() {
    let server = serve_example(&[]);
    for method in ["POST", "PUT", "PATCH", "DELETE"] {
        let mut stream = TcpStream::connect(server.admin).unwrap();
        stream.write_all(format!("{method} /names HTTP/1.0\r\n\r\n").as_bytes()).unwrap();
        let response = io::read_to_string(stream).unwrap();
        assert_eq!(response.split(' ').nth(1), Some("405"), "{method}: {response}");
    }
}
