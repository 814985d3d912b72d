// An AXI4 master that does what its input says, one burst at a time, and gives the words that it reads.
// A write's command is followed by its words, each below its strobes.
module script #(parameter int BITS = 64) (
    input  logic clk, rst,
    input  logic [BITS+127:0] s_axis_tdata,
    input  logic s_axis_tvalid, s_axis_tlast,
    output logic s_axis_tready,
    output logic [BITS-1:0] m_axis_tdata,
    output logic m_axis_tvalid, m_axis_tlast,
    input  logic m_axis_tready,

    output logic [63:0] m_axi_araddr, m_axi_awaddr,
    output logic [7:0] m_axi_arlen, m_axi_awlen,
    output logic [2:0] m_axi_arsize, m_axi_awsize,
    output logic [1:0] m_axi_arburst, m_axi_awburst,
    output logic [3:0] m_axi_arid, m_axi_awid,
    output logic m_axi_arvalid, m_axi_awvalid, m_axi_wvalid, m_axi_wlast, m_axi_rready, m_axi_bready,
    input  logic m_axi_arready, m_axi_awready, m_axi_wready, m_axi_rvalid, m_axi_rlast, m_axi_bvalid,
    output logic [BITS-1:0] m_axi_wdata,
    output logic [BITS/8-1:0] m_axi_wstrb,
    input  logic [BITS-1:0] m_axi_rdata,
    input  logic [3:0] m_axi_rid, m_axi_bid,
    input  logic [1:0] m_axi_rresp, m_axi_bresp
);
  localparam logic [7:0] READ = 0, WRITE = 1, IGNORED_READ = 2, END = 3, EARLY_LAST = 4;
  typedef struct packed {
    logic [7:0] operation, kind, size, length;
    logic [63:0] address;
  } command_t;

  command_t command, offered;
  logic is_busy, is_writing;
  logic [7:0] beat;
  logic [3:0] id;

  assign offered = s_axis_tdata[$bits(command_t)-1:0];
  assign {m_axi_araddr, m_axi_arlen, m_axi_arsize, m_axi_arburst, m_axi_arid} =
      {command.address, command.length, command.size[2:0], command.kind[1:0], id};
  assign {m_axi_awaddr, m_axi_awlen, m_axi_awsize, m_axi_awburst, m_axi_awid} =
      {m_axi_araddr, m_axi_arlen, m_axi_arsize, m_axi_arburst, m_axi_arid};
  assign {m_axi_wstrb, m_axi_wdata} = s_axis_tdata[BITS+BITS/8-1:0];
  assign m_axi_wvalid = is_writing && s_axis_tvalid;
  assign m_axi_wlast = beat == command.length || command.operation == EARLY_LAST;
  assign m_axi_bready = 1;
  assign m_axi_rready = command.operation == READ && m_axis_tready;
  assign s_axis_tready = !is_busy || (is_writing && m_axi_wready);
  assign m_axis_tlast = command.operation == END;
  assign m_axis_tvalid = is_busy && (m_axis_tlast || (command.operation == READ && m_axi_rvalid));
  assign m_axis_tdata = m_axis_tlast ? '0 : m_axi_rdata;

  // An answer with another ID ends nothing, and so stalls the request.
  wire read_ends = m_axi_rvalid && m_axi_rready && m_axi_rlast && m_axi_rid == id && m_axi_rresp == 0;
  wire write_ends = m_axi_bvalid && m_axi_bid == id && m_axi_bresp == 0;

  always_ff @(posedge clk) begin
    if (m_axi_arready) m_axi_arvalid <= 0;
    if (m_axi_awready) m_axi_awvalid <= 0;
    if (m_axi_wvalid && m_axi_wready) {beat, is_writing} <= {beat + 8'd1, !m_axi_wlast};
    if (read_ends || write_ends || (m_axis_tlast && m_axis_tready)) is_busy <= 0;
    if (!is_busy && s_axis_tvalid) begin
      {command, is_busy, beat, id} <= {offered, 1'b1, 8'd0, id + 4'd1};
      m_axi_arvalid <= offered.operation inside {READ, IGNORED_READ};
      {m_axi_awvalid, is_writing} <= {2{offered.operation inside {WRITE, EARLY_LAST}}};
    end
    if (rst) {command, is_busy, is_writing, m_axi_arvalid, m_axi_awvalid, id} <= '0;
  end
endmodule
