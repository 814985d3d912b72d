// A small compressor: a byte a cycle in, and a zlib stream out (RFC 1950 and 1951).
//
// It makes one block with the fixed Huffman codes, in which repeats of a byte become matches at
// distance 1.
//
//   Argument     0 for zlib's format, and 1 for raw DEFLATE. Any other is error 1.
//   Register 0   The longest match: up to 10, which is the default. Below 3 there are none.
module deflate (
  input  logic        clk,
  input  logic        rst,

  input  logic [7:0]  s_axis_tdata,
  input  logic        s_axis_tkeep,
  input  logic        s_axis_tlast,
  input  logic [7:0]  s_axis_tuser,
  input  logic        s_axis_tvalid,
  output logic        s_axis_tready,

  output logic [15:0] m_axis_tdata,
  output logic [1:0]  m_axis_tkeep,
  output logic        m_axis_tlast,
  output logic        m_axis_tuser,
  output logic        m_axis_tvalid,
  input  logic        m_axis_tready,

  input  logic [7:0]  s_axil_awaddr,
  input  logic        s_axil_awvalid,
  output logic        s_axil_awready,
  input  logic [31:0] s_axil_wdata,
  input  logic        s_axil_wvalid,
  output logic        s_axil_wready,
  output logic [1:0]  s_axil_bresp,
  output logic        s_axil_bvalid,
  input  logic        s_axil_bready,
  input  logic [7:0]  s_axil_araddr,
  input  logic        s_axil_arvalid,
  output logic        s_axil_arready,
  output logic [31:0] s_axil_rdata,
  output logic        s_axil_rvalid,
  input  logic        s_axil_rready
);
  localparam logic [1:0] OKAY = 2'd0, SLVERR = 2'd2;
  localparam logic [2:0] HEAD = 0, BODY = 1, PAD = 2, SUM_B = 3, SUM_A = 4, DONE = 5;

  // The register.
  logic [3:0] longest;
  wire is_allowed = s_axil_awaddr == 0 && s_axil_wdata <= 10;
  assign s_axil_awready = s_axil_awvalid && s_axil_wvalid && !s_axil_bvalid;
  assign s_axil_wready  = s_axil_awready;
  assign s_axil_arready = !s_axil_rvalid;

  always_ff @(posedge clk) begin
    if (s_axil_bready) s_axil_bvalid <= 0;
    if (s_axil_rready) s_axil_rvalid <= 0;
    if (s_axil_awready) begin
      s_axil_bvalid <= 1;
      s_axil_bresp  <= is_allowed ? OKAY : SLVERR;
      if (is_allowed) longest <= s_axil_wdata[3:0];
    end
    if (s_axil_arvalid && s_axil_arready) begin
      s_axil_rvalid <= 1;
      s_axil_rdata  <= s_axil_araddr == 0 ? {28'd0, longest} : 0;
    end
    if (rst) {s_axil_bvalid, s_axil_rvalid, longest} <= {2'b00, 4'd10};
  end

  // Bytes become codes, whose first bit is the lowest. The node resets the core after each result.
  logic [2:0]  state;
  logic [18:0] code;
  logic [4:0]  length;
  logic [5:0]  count;
  logic [7:0]  previous;
  logic [3:0]  run;
  logic        has_previous, has_ended;

  // Huffman codes are sent from their highest bit.
  function automatic logic [18:0] reversed(input logic [8:0] bits);
    reversed = 0;
    for (int i = 0; i < 9; i++) reversed[i] = bits[8-i];
  endfunction

  wire       is_raw  = s_axis_tuser[0];
  wire       steps   = !count[5];
  wire       has_new = s_axis_tvalid && s_axis_tkeep;
  wire       repeats = has_new && has_previous && s_axis_tdata == previous && run < longest;
  wire [7:0] literal = run != 0 ? previous : s_axis_tdata;
  wire       is_high = literal >= 144;
  assign s_axis_tready = steps && state == BODY && !has_ended && (repeats || run == 0);

  logic [15:0] sum_a, sum_b;

  always_ff @(posedge clk) begin
    if (steps) begin
      {code, length} <= 0;
      case (state)
        HEAD: if (s_axis_tvalid) begin
          {code, length} <= is_raw ? {19'b011, 5'd3} : {3'b011, 16'h0178, 5'd19};
          state <= BODY;
        end
        BODY: if (repeats) begin
          run <= run + 1;
        end else if (s_axis_tvalid || has_ended) begin
          if (run >= 3) begin
            {code, length} <= {reversed({3'd0, run - 4'd2, 2'd0}), 5'd12};
            run <= 0;
          end else if (run != 0 || has_new) begin
            code   <= reversed(is_high ? {1'b1, literal} : {literal + 8'h30, 1'b0});
            length <= is_high ? 9 : 8;
            if (run != 0) run <= run - 1;
          end else if (has_ended) begin
            length <= 7;
            state  <= PAD;
          end
        end
        PAD: begin
          length <= {2'd0, 3'd0 - count[2:0] - length[2:0]};
          state  <= is_raw ? DONE : SUM_B;
        end
        SUM_B:   {code, length, state} <= {3'd0, sum_b[7:0], sum_b[15:8], 5'd16, SUM_A};
        SUM_A:   {code, length, state} <= {3'd0, sum_a[7:0], sum_a[15:8], 5'd16, DONE};
        default: ;
      endcase
    end
    if (s_axis_tvalid && s_axis_tready) begin
      {previous, has_previous, has_ended} <= {s_axis_tdata, s_axis_tkeep, s_axis_tlast};
    end
    if (rst) {state, code, length, run, previous, has_previous, has_ended} <= 0;
  end

  // Adler-32, each sum a cycle behind the one that it adds.
  logic adds_a, adds_b;

  function automatic logic [15:0] modulo(input logic [16:0] sum);
    modulo = sum >= 65521 ? sum[15:0] + 16'd15 : sum[15:0];
  endfunction

  always_ff @(posedge clk) begin
    {adds_a, adds_b} <= {has_new && s_axis_tready, adds_a};
    if (adds_a) sum_a <= modulo({1'b0, sum_a} + {9'd0, previous});
    if (adds_b) sum_b <= modulo({1'b0, sum_b} + {1'b0, sum_a});
    if (rst) {adds_a, adds_b, sum_a, sum_b} <= {2'b00, 16'd1, 16'd0};
  end

  // Codes become words.
  logic [49:0] pending;
  wire         is_over = state == DONE && length == 0;
  wire  [49:0] grown   = steps ? pending | {31'd0, code} << count[4:0] : pending;
  wire  [5:0]  total   = steps ? count + {1'b0, length} : count;
  assign m_axis_tdata  = pending[15:0];
  assign m_axis_tkeep  = {count > 8, 1'b1};
  assign m_axis_tlast  = count <= 16;
  assign m_axis_tuser  = s_axis_tuser > 1;
  assign m_axis_tvalid = count > 16 || (is_over && count != 0);

  always_ff @(posedge clk) begin
    if (m_axis_tvalid && m_axis_tready) begin
      {pending, count} <= {grown >> 16, m_axis_tlast ? 6'd0 : total - 6'd16};
    end else begin
      {pending, count} <= {grown, total};
    end
    if (rst) {pending, count} <= 0;
  end
endmodule
