//! An AND-OR wait-for graph.

use std::collections::VecDeque;

pub type Node = usize;

/// What a node needs before it can go on.
#[derive(Clone, Debug)]
pub enum Gate {
    All(Vec<Node>),
    Any(Vec<Node>),
    /// Nothing that the graph shows. The caller says whether it will go on.
    Leaf,
}

#[derive(Default)]
pub struct Graph(Vec<Gate>);

impl Graph {
    pub fn add(&mut self, gate: Gate) -> Node {
        self.0.push(gate);
        self.0.len() - 1
    }

    pub fn set(&mut self, node: Node, gate: Gate) {
        self.0[node] = gate;
    }

    fn successors(&self, node: Node) -> &[Node] {
        match &self.0[node] {
            Gate::All(nodes) | Gate::Any(nodes) => nodes,
            Gate::Leaf => &[],
        }
    }

    fn predecessors(&self) -> Vec<Vec<Node>> {
        let mut predecessors = vec![Vec::new(); self.0.len()];
        for node in 0..self.0.len() {
            self.successors(node).iter().for_each(|&next| predecessors[next].push(node));
        }
        predecessors
    }

    /// For each node, whether it stays stuck if those that `goes_on` picks go on.
    pub fn reduce(&self, goes_on: impl Fn(Node) -> bool) -> Vec<bool> {
        let lacking = |(node, gate): (Node, &Gate)| match gate {
            _ if goes_on(node) => 0,
            Gate::All(nodes) => nodes.len(),
            Gate::Any(_) | Gate::Leaf => 1,
        };
        let mut lacking: Vec<_> = self.0.iter().enumerate().map(lacking).collect();
        let mut free: Vec<_> = (0..self.0.len()).filter(|&node| lacking[node] == 0).collect();
        let predecessors = self.predecessors();
        while let Some(node) = free.pop() {
            for &waiter in &predecessors[node] {
                free.extend((lacking[waiter] == 1).then_some(waiter));
                lacking[waiter] = lacking[waiter].saturating_sub(1);
            }
        }
        lacking.into_iter().map(|count| count > 0).collect()
    }

    /// For each stuck node that `starts` wait for, however indirectly, and for those themselves,
    /// the node from which a breadth-first search reaches it.
    pub fn search(&self, starts: &[Node], stuck: &[bool]) -> Vec<Option<Node>> {
        let mut parents = vec![None; self.0.len()];
        starts.iter().for_each(|&start| parents[start] = Some(start));
        let mut queue = VecDeque::from(starts.to_vec());
        while let Some(node) = queue.pop_front() {
            for &next in self.successors(node) {
                if stuck[next] && parents[next].is_none() {
                    parents[next] = Some(node);
                    queue.push_back(next);
                }
            }
        }
        parents
    }

    /// The nodes that count on a shortest cycle of stuck nodes through `start`, from there on. One
    /// with another such node is preferred.
    pub fn cycle(&self, start: Node, stuck: &[bool], counts: impl Fn(Node) -> bool) -> Vec<Node> {
        let parents = self.search(&[start], stuck);
        let path = |last| -> Vec<_> {
            let back = |&node: &Node| parents[node].filter(|_| node != start);
            std::iter::successors(Some(last), back).filter(|&node| counts(node)).collect()
        };
        let closing = self.predecessors().swap_remove(start).into_iter();
        let cycles = closing.filter(|&node| parents[node].is_some()).map(path);
        let mut cycle = cycles.min_by_key(|it| (it.len() == 1, it.len())).unwrap_or_default();
        cycle.reverse();
        cycle
    }

    /// For each node, whether it is in a knot: a set of stuck nodes that all wait for each other,
    /// or a single one, and that waits for no other stuck node. Knots are why the rest are stuck.
    pub fn knots(&self, stuck: &[bool]) -> Vec<bool> {
        // Kosaraju's algorithm: a search against the edges finishes a node of a knot last.
        let predecessors = self.predecessors();
        let mut seen: Vec<_> = stuck.iter().map(|stuck| !stuck).collect();
        let mut finished = Vec::new();
        for start in 0..self.0.len() {
            let is_new = !std::mem::replace(&mut seen[start], true);
            let mut stack = Vec::from_iter(is_new.then(|| (start, predecessors[start].iter())));
            while let Some((node, rest)) = stack.last_mut() {
                match rest.find(|&&next| !std::mem::replace(&mut seen[next], true)) {
                    Some(&next) => stack.push((next, predecessors[next].iter())),
                    None => {
                        finished.push(*node);
                        stack.pop();
                    }
                }
            }
        }
        let (mut components, mut in_knot) = (vec![None; self.0.len()], vec![false; self.0.len()]);
        for &start in finished.iter().rev() {
            if components[start].is_some() {
                continue;
            }
            components[start] = Some(start);
            let (mut members, mut visited, mut is_knot) = (vec![start], 0, true);
            while let Some(&node) = members.get(visited) {
                visited += 1;
                for &next in self.successors(node).iter().filter(|&&next| stuck[next]) {
                    match components[next] {
                        Some(component) => is_knot &= component == start,
                        None => {
                            components[next] = Some(start);
                            members.push(next);
                        }
                    }
                }
            }
            members.into_iter().for_each(|node| in_knot[node] = is_knot);
        }
        in_knot
    }
}
