use hickory_proto::op::{Message, OpCode, ResponseCode};
use hickory_proto::rr::rdata::opt::EdnsOption;
use hickory_proto::rr::{DNSClass, RData};

use super::fixture::*;
use crate::testing::Transport::{Tcp, Udp};
use crate::testing::{Core, Transport};

fn service_of(members: usize, flags: &[&str]) -> Core {
    let endpoints: Vec<_> =
        (0..members).map(|n| format!("m{n}=10.0.{}.{}", n / 256, n % 256)).collect();
    core(&[headless("n/s"), slice("n/s.a", CONTROLLER, 1, &endpoints.join(" "))], flags)
}

/// The reply's length, its answers, and TC.
fn shape(core: &Core, query: &Message, transport: Transport) -> (usize, usize, bool) {
    let bytes = core.reply_bytes(&query.to_vec().unwrap(), transport);
    let reply = Message::from_vec(&bytes).unwrap();
    (bytes.len(), reply.answers.len(), reply.metadata.truncation)
}

#[test]
fn what_does_not_fit_the_clients_size_sets_tc() {
    let core = service_of(4000, &[]);
    let plain = question("s.n A");
    assert_eq!(shape(&core, &plain, Udp), (503, 29, true));
    assert_eq!(shape(&core, &with_edns(plain.clone(), 100), Udp), (498, 28, true));
    assert_eq!(shape(&core, &with_edns(plain.clone(), 706), Udp), (706, 41, true));
    assert_eq!(shape(&core, &with_edns(plain.clone(), 4096), Udp), (1218, 73, true));
    assert_eq!(shape(&core, &with_edns(plain.clone(), 512), Tcp), (64_050, 4000, false));
    assert_eq!(shape(&service_of(5000, &[]), &plain, Tcp), (65_527, 4093, true));
    assert_eq!(shape(&service_of(29, &[]), &plain, Udp), (503, 29, false));
}

#[test]
fn dropped_glue_does_not_set_tc_and_weights_stay_above_zero() {
    let reply = service_of(9, &[]).exchange(&question("s.n SRV"), Udp);
    assert_eq!(
        (reply.answers.len(), reply.additionals.len(), reply.metadata.truncation),
        (9, 4, false)
    );
    let reply = service_of(500, &[]).exchange(&question("s.n SRV"), Tcp);
    assert_eq!((reply.answers.len(), reply.additionals.len()), (500, 500));
    assert!(
        reply
            .answers
            .iter()
            .all(|record| matches!(&record.data, RData::SRV(srv) if srv.weight == 1))
    );
}

#[test]
fn the_questions_case_and_flags_are_echoed_and_ttls_follow_the_settings() {
    let core = service_of(1, &["--ttl", "30", "--negative-ttl", "2"]);
    let mut query = with_edns(question("M0.s.N.sVc.Cluster.LOCAL. A"), 1400);
    query.metadata.recursion_desired = true;
    query.edns.as_mut().unwrap().set_dnssec_ok(true);
    let reply = core.exchange(&query, Udp);
    assert_eq!(reply.answers[0].to_string(), "M0.s.N.sVc.Cluster.LOCAL. 30 IN A 10.0.0.0");
    assert!(reply.metadata.recursion_desired && !reply.metadata.recursion_available);
    assert!(reply.edns.unwrap().flags().dnssec_ok);
    assert_eq!(
        core.exchange(&question("x.s.n A"), Udp).authorities[0].to_string(),
        "cluster.local. 2 IN SOA ns.dns.cluster.local. hostmaster.cluster.local. 1 7200 1800 86400 2"
    );
}

#[test]
fn each_kind_of_bad_query_gets_its_own_error() {
    let core = service_of(1, &[]);
    let rcode = |change: fn(&mut Message)| {
        let mut query = with_edns(question("s.n A"), 1232);
        change(&mut query);
        let reply = core.exchange(&query, Udp);
        assert_eq!((reply.metadata.id, reply.answers.len()), (7, 0));
        u16::from(reply.metadata.response_code)
    };
    assert_eq!(
        rcode(|q| _ = q.edns.as_mut().unwrap().set_version(1)),
        u16::from(ResponseCode::BADVERS)
    );
    assert_eq!(rcode(|q| q.metadata.op_code = OpCode::Notify), u16::from(ResponseCode::NotImp));
    assert_eq!(
        rcode(|q| q.queries[0].query_class = DNSClass::CH),
        u16::from(ResponseCode::Refused)
    );
    assert_eq!(rcode(|q| q.queries.clear()), u16::from(ResponseCode::FormErr));
    assert_eq!(rcode(|q| q.queries.push(q.queries[0].clone())), u16::from(ResponseCode::FormErr));

    let mut bytes = question("s.n A").to_vec().unwrap();
    assert_eq!(core.reply_bytes(&bytes[..20], Udp), [0, 7, 0x80, 1, 0, 0, 0, 0, 0, 0, 0, 0]);
    assert!(core.reply_bytes(&bytes[..11], Udp).is_empty());
    bytes[2] |= 0x80;
    assert!(core.reply_bytes(&bytes, Udp).is_empty());
}

fn with_subnet(subnet: &[u8]) -> Vec<u8> {
    let mut query = with_edns(question("s.n A"), 1232);
    let options = query.edns.as_mut().unwrap().options_mut();
    options.insert(EdnsOption::Unknown(10, vec![1; 8]));
    options.insert(EdnsOption::Unknown(8, subnet.to_vec()));
    query.to_vec().unwrap()
}

#[test]
fn formerr_repeats_the_question_and_has_an_opt_where_they_can_be_read() {
    let core = service_of(1, &[]);
    let asked = question("s.n A").queries;
    let changed = |change: fn(&mut Message)| {
        let mut query = with_edns(question("s.n A"), 1232);
        change(&mut query);
        query.to_vec().unwrap()
    };
    let whole = changed(|_| {});
    let bad_option = with_subnet(&[0, 9, 0, 0]);
    for (case, query, questions, has_opt) in [
        ("a bad option", &bad_option[..], 1, true),
        ("cut in the options", &bad_option[..bad_option.len() - 1], 1, true),
        ("cut in the OPT", &whole[..whole.len() - 4], 1, false),
        ("cut in the question", &whole[..20], 0, false),
        ("no question", &changed(|q| q.queries.clear()), 0, true),
        ("two questions", &changed(|q| q.queries.push(q.queries[0].clone())), 1, true),
    ] {
        let reply = Message::from_vec(&core.reply_bytes(query, Udp)).unwrap();
        assert_eq!(reply.metadata.response_code, ResponseCode::FormErr, "{case}");
        assert_eq!(reply.queries, asked[..questions], "{case}");
        assert_eq!(reply.edns.is_some(), has_opt, "{case}");
    }
}

#[test]
fn a_client_subnet_of_family_0_is_answered() {
    let reply = service_of(1, &[]).reply_bytes(&with_subnet(&[0; 4]), Udp);
    let reply = Message::from_vec(&reply).unwrap();
    assert_eq!(reply.answers[0].data.to_string(), "10.0.0.0");
}

#[test]
fn allowing_one_family_closes_the_other_and_covers_mapped_addresses() {
    let query = question("s.n A").to_vec().unwrap();
    for (ranges, client, expected) in [
        ("10.0.0.0/8", "10.1.1.1", ResponseCode::NoError),
        ("10.0.0.0/8", "::ffff:10.1.1.1", ResponseCode::NoError),
        ("::ffff:10.0.0.0/104", "10.1.1.1", ResponseCode::NoError),
        ("10.0.0.0/8,fd00::/8", "fd00::1", ResponseCode::NoError),
        ("10.0.0.0/8", "11.1.1.1", ResponseCode::Refused),
        ("10.0.0.0/8", "fd00::1", ResponseCode::Refused),
        ("::/0", "::ffff:10.1.1.1", ResponseCode::Refused),
    ] {
        let responder = service_of(1, &["--allow", ranges]).responder;
        let summary = responder.respond(&query, client.parse().unwrap(), Udp, &mut Vec::new());
        assert_eq!(summary.unwrap().rcode, expected, "{client} with --allow {ranges}");
    }
}

#[test]
fn an_srv_answer_that_would_take_long_to_work_out_is_refused() {
    let ports: Vec<_> =
        (1..=100).map(|n| serde_json::json!({"name": format!("p{n}"), "port": n})).collect();
    for (members, rcode) in [(200, ResponseCode::NoError), (201, ResponseCode::Refused)] {
        let endpoints: String = (0..members).map(|n| format!("10.0.0.{n} ")).collect();
        let slice = with(slice("n/s.a", CONTROLLER, 1, &endpoints), "/ports", ports.clone().into());
        let core = core(&[headless("n/s"), slice], &[]);
        assert_eq!(core.exchange(&question("s.n SRV"), Udp).metadata.response_code, rcode);
        assert_eq!(core.exchange(&question("_p7._tcp.s.n SRV"), Tcp).answers.len(), members);
    }
}
