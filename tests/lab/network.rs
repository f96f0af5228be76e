//! Real nodes on hosts with NATs, firewalls and cables that are pulled.

use crate::harness::*;

#[test]
fn mail_sent_both_ways_during_a_partition_arrives_once_after_it() {
    let Pair { laptop, gpu, hosts } = &Pair::join();
    hosts[1].sh("ip link set cable down");
    let early = laptop.json(&["send", "user@gpu", "early"]);
    assert_eq!(early["reason"], "node_unreachable");
    laptop.wait_for_online(1);
    laptop.send("user@gpu", "late");
    laptop.crash();
    gpu.send("user@laptop", "back");
    hosts[1].sh("ip link set cable up");
    for (node, bodies) in [(gpu, &["early", "late"][..]), (laptop, &["back"])] {
        for body in bodies {
            assert_eq!(node.json(&["receive", "--json", "--timeout", "60000"])["message"]["body"], *body);
        }
        assert_eq!(node.json(&["inbox", "--json"])["count"], bodies.len());
    }
}

/// A host behind a router of its own, which lets nothing in unasked and gives each flow a random port.
fn behind_nat(internet: &Host, number: u8) -> [Host; 2] {
    let [host, router] = [Host::new(), Host::new()];
    router.plug_into(internet, &format!("port{number}"), &format!("192.0.2.{number}/24"));
    host.plug_into(&router, "lan", &format!("10.{number}.0.2/24"));
    router.sh(&format!(
        "ip address add 10.{number}.0.1/24 dev lan; echo 1 >/proc/sys/net/ipv4/ip_forward
         nft 'table ip nat {{ chain out {{ type nat hook postrouting priority 100; oifname cable masquerade random; }}; }}'"
    ));
    host.sh(&format!("ip route add default via 10.{number}.0.1"));
    [host, router]
}

#[test]
fn a_dev_box_two_laptops_behind_nats_a_runner_and_a_host_without_udp() {
    let (internet, [dev_host, locked_host]) = (Host::new(), [Host::new(), Host::new()]);
    dev_host.plug_into(&internet, "port1", "192.0.2.1/24");
    locked_host.plug_into(&internet, "port2", "192.0.2.2/24");
    let [home, cafe, cloud] = [3, 4, 5].map(|number| behind_nat(&internet, number));
    internet.sh("ip link add net up type bridge; for n in 1 2 3 4 5; do ip link set port$n master net; done");
    locked_host.drop_packets(&["meta l4proto udp"]);
    let members = [(&dev_host, "dev"), (&home[0], "home"), (&cafe[0], "cafe"), (&locked_host, "locked")];
    let nodes = members.map(|(host, name)| host.node(name, "0.0.0.0"));
    let [dev, at_home, at_cafe, locked] = &nodes;
    let _sshd = Sshd::start(dev, "192.0.2.1", locked);
    Sshd::install_zynk(dev);
    dev.write("login", "echo Welcome to dev");
    for (node, options) in [(at_home, &[][..]), (at_cafe, &[]), (locked, &["--ssh", "far"])] {
        node.ok(&[&["node", "join", &dev.ok(&["node", "invite"])], options].concat());
    }
    for (node, other, route) in
        [(at_home, "dev", "direct"), (at_home, "cafe", "relay"), (locked, "dev", "ssh"), (at_cafe, "locked", "relay")]
    {
        node.wait_for_route(other, route);
    }
    let agents = nodes.each_ref().map(|node| Puppet::agent(node, "worker"));
    at_home.wait_for_output("worker@locked", "puppet ready");
    assert!(at_home.ok(&["node", "doctor"]).contains("relay through dev answers"));

    let runner = cloud[0].idle_node();
    runner.ok(&["node", "join", "--name", "job", &dev.ok(&["node", "invite", "--guest", "--to", "worker@cafe"])]);
    let mut sent = vec![(runner.send("worker@cafe", "job 0"), 2)];
    until(|| at_home.peer("job"), |job| job["status"] == "online");
    at_home.ok(&["workspace", "create", "--node", "job"]);

    let faults: [&dyn Fn(); 4] = [
        &|| home[1].drop_packets(&[""]),
        &|| dev.crash(),
        &|| {
            home[1].drop_packets(&[]);
            locked.crash();
        },
        &|| at_cafe.crash(),
    ];
    for (round, fault) in faults.iter().enumerate() {
        for (from, to) in [(0, 1), (1, 2), (2, 3), (3, 1), (1, 0)] {
            sent.push((
                nodes[from].send(&format!("worker@{}", members[to].1), &format!("{} {round}", members[from].1)),
                to,
            ));
        }
        fault();
    }
    let list = |node: &Node| {
        let messages = node.json(&["message", "list", "--json"])["messages"].clone();
        let mut all: Vec<_> =
            column(&messages, "message_id").into_iter().zip(column(&messages, "delivery_status")).collect();
        all.sort();
        all
    };
    let is_settled =
        |all: &Vec<(String, String)>| all.len() == sent.len() && all.iter().all(|(_, status)| status != "queued");
    let [agreed, ..] =
        until(|| nodes.each_ref().map(list), |lists| lists.iter().all(|own| *own == lists[0] && is_settled(own)));
    for (id, to) in &sent {
        let times = agents[*to].input().matches(&format!("[zynk {id}")).count();
        assert!(
            times == 1 || times == 0 && agreed.contains(&(id.clone(), "unconfirmed".into())),
            "{id} was typed {times} times"
        );
    }
    for (agent, (_, sender)) in agents.iter().flat_map(|agent| members.map(|member| (agent, member))) {
        let input = agent.input();
        assert!((0..4).filter_map(|round| input.find(&format!("\n{sender} {round}\n"))).is_sorted(), "{input}");
    }
    locked_host.drop_packets(&[]);
    locked.wait_for_route("dev", "direct");
}

#[test]
fn udp_that_passes_one_way_only_falls_back_to_ssh() {
    let hosts = Pair::hosts();
    hosts[1].drop_packets(&["meta l4proto udp"]);
    let [laptop, gpu] = [(0, "laptop"), (1, "gpu")].map(|(index, name)| hosts[index].node(name, "0.0.0.0"));
    let (_sshd, ticket) = (Sshd::start(&gpu, "192.0.2.2", &laptop), gpu.ok(&["node", "invite"]));
    assert!(laptop.fails(1, &["node", "join", &ticket, "--ssh", "far"]).contains("zynk is missing"));
    Sshd::install_zynk(&gpu);
    laptop.ok(&["node", "join", &ticket, "--ssh", "far"]);
    gpu.wait_for_route("laptop", "ssh");
    gpu.send("user@laptop", "over ssh");
    assert_eq!(laptop.receive(), "over ssh");
}

#[test]
fn a_megabyte_crosses_a_1280_byte_ipv6_path_and_either_end_may_change_its_address() {
    let hosts = [Host::new(), Host::new()];
    hosts[0].plug_into(&hosts[1], "cable", "2001:db8::1/64");
    hosts[1].sh("ip address add 2001:db8::2/64 dev cable nodad");
    // Larger packets vanish, with no word to their sender. A virtual cable would carry a batch of packets as one.
    hosts.iter().for_each(|host| host.sh("ip link set cable gso_max_segs 1"));
    hosts.iter().for_each(|host| host.drop_packets(&["meta length > 1280"]));
    let Pair { laptop, gpu, hosts } = &Pair::join_on(hosts, "[::]:7577");
    let body = "x".repeat(1 << 20);
    for (index, from, to, name) in [(0, laptop, gpu, "user@gpu"), (1, gpu, laptop, "user@laptop")] {
        hosts[index].sh(&format!(
            "ip address flush dev cable scope global; ip address add 2001:db8::1:{index}/64 dev cable nodad"
        ));
        assert!(from.pipe(&["send", name, "-"], body.as_bytes()).status.success());
        assert!(to.receive() == body);
    }
}
